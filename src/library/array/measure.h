/* The sizes by which residuals and adjoints are judged. Nothing is recorded. */
#ifndef AD_LIBRARY_ARRAY_MEASURE_H
#define AD_LIBRARY_ARRAY_MEASURE_H

#include "view/view.h"

#include <adtape/real.h>

/* The magnitude, with NaN counted as infinite. */
ad_real ad_size_of(ad_real x);

enum {
    AD_MAX_MEASURES = 4
};

/* One element of a measuring pass, as a loop's body sees it. */
typedef struct ad_measured {
    ad_real *values;  /* one of each view */
    ad_real *sizes;   /* to be set; they start as 0 */
    ad_real position; /* differs between elements */
} ad_measured;

/* A pass over views of equal extents in one space. */
typedef struct ad_measuring {
    void (*measure)(const ad_measured *element, const void *user);
    const void *user;
    unsigned written; /* a bit for each view that receives what `measure` leaves in `values` */
    size_t sizes;     /* at least 1 */
} ad_measuring;

/* Finds the largest of each size over all elements, or 0 if there are none. */
ad_status ad_measure_elements(const ad_measuring *pass, const ad_view *views, size_t count,
                              double *largest);

/* The largest magnitudes in a and in a - b. */
typedef struct ad_sizes {
    double of_a, of_difference;
} ad_sizes;
ad_status ad_measure(const ad_view *a, const ad_view *b, ad_sizes *sizes);

/* For pullbacks: the same in the adjoint behind a view. */
ad_status ad_measure_adjoint(const ad_view *view, double *largest);

#endif
