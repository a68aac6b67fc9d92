/* Comparing views without waiting for a GPU. A difference leaves a mark, to be read later. */
#ifndef AD_LIBRARY_CHECKPOINT_COMPARE_H
#define AD_LIBRARY_CHECKPOINT_COMPARE_H

#include "view/view.h"

/* All-zero bytes hold no mark. */
typedef struct ad_mismatch {
    double on_host;
    ad_view on_gpu; /* of one element; made when first needed */
} ad_mismatch;

void ad_mismatch_drop(ad_mismatch *mismatch);
#define AD_SCOPED_MISMATCH __attribute__((cleanup(ad_mismatch_drop))) ad_mismatch

/* Whether the numbers are equal, both NaN, or within tolerance * max(1, the smaller size). */
bool ad_numbers_agree(double a, double b, double tolerance);

/* Leaves the mark, which is not 0, unless all elements agree. The views are dense, and alike
 * in all but their memory. Integers get no tolerance. */
ad_status ad_compare_views(const ad_view *a, const ad_view *b, double tolerance, double code,
                           ad_mismatch *mismatch);

/* One of the marks that were left, or 0. It waits for the GPU. */
ad_status ad_mismatch_read(const ad_mismatch *mismatch, double *code);

#endif
