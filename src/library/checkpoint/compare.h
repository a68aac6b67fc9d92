/* Compares the state that a step of a checkpointed loop (run.h) gives when it is repeated with the
 * one that it gave before. Waiting for a GPU after each step would be slow, so a comparison of
 * views returns no verdict. A difference stores a *code*, a number that the caller chooses and
 * reads back later. */
#ifndef AD_LIBRARY_CHECKPOINT_COMPARE_H
#define AD_LIBRARY_CHECKPOINT_COMPARE_H

#include "view/view.h"

/* Where comparisons store their codes. All-zero bytes mean that no difference has been found. */
typedef struct ad_mismatch {
    double on_host; /* for views in host memory */
    ad_view on_gpu; /* one double, made when it is first needed */
} ad_mismatch;

/* Frees the memory on the GPU, if there is any. */
void ad_mismatch_drop(ad_mismatch *mismatch);

/* Declares an ad_mismatch that is dropped at the end of its scope. */
#define AD_SCOPED_MISMATCH __attribute__((cleanup(ad_mismatch_drop))) ad_mismatch

/* Whether the numbers are equal, both NaN, or within tolerance * max(1, min(|a|, |b|)). */
bool ad_numbers_agree(double a, double b, double tolerance);

/* Stores `code`, which is not 0, unless all elements agree. The views are dense, and alike in all
 * but their memory. Integers get no tolerance. */
ad_status ad_compare_views(const ad_view *a, const ad_view *b, double tolerance, double code,
                           ad_mismatch *mismatch);

/* Reads one of the codes that have been stored, or 0 if there is none. It waits for the GPU. */
ad_status ad_mismatch_read(const ad_mismatch *mismatch, double *code);

#endif
