/* Comparing views without waiting for a GPU. A difference leaves a mark, to be read later. */
#ifndef AD_LIBRARY_CHECKPOINT_COMPARE_H
#define AD_LIBRARY_CHECKPOINT_COMPARE_H

#include "view/view.h"

/* All-zero bytes hold no mark. */
typedef struct ad_marks {
    double on_host;
    ad_view on_gpu; /* of one element; made when first needed */
} ad_marks;

void ad_marks_drop(ad_marks *marks);
#define AD_SCOPED_MARKS __attribute__((cleanup(ad_marks_drop))) ad_marks

/* Whether the numbers are equal, both NaN, or within tolerance * max(1, the smaller size). */
bool ad_numbers_agree(double a, double b, double tolerance);

/* Leaves the mark, which is not 0, unless all elements agree. The views are dense, and alike
 * in all but their memory. Integers get no tolerance. */
ad_status ad_compare(const ad_view *a, const ad_view *b, double tolerance, double mark,
                     ad_marks *marks);

/* One of the marks that were left, or 0. It waits for the GPU. */
ad_status ad_marks_read(const ad_marks *marks, double *mark);

#endif
