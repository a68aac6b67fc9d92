/* *Measuring loops*: unrecorded parallel loops over views that find largest magnitudes. Iterative
 * solvers and checkpointed loops use them to test convergence, and to see whether an adjoint is
 * zero. */
#ifndef AD_LIBRARY_ARRAY_MEASURE_H
#define AD_LIBRARY_ARRAY_MEASURE_H

#include "view/view.h"

#include <adtape/real.h>

/* Returns |x|, or infinity if x is NaN, so that a maximum cannot overlook a NaN. */
ad_real ad_size_of(ad_real x);

enum {
    AD_MAX_MEASURES = 4 /* the most maxima that one loop can find */
};

/* One element of a measuring loop, as the loop's callback sees it. */
typedef struct ad_measured {
    ad_real *values; /* the element of each view */
    /* the element's term of each maximum; they start as 0, and the callback sets them */
    ad_real *sizes;
    ad_real position; /* a number that no other element has */
} ad_measured;

/* Describes a measuring loop over views that have equal extents and lie in one space. */
typedef struct ad_measuring {
    void (*measure)(const ad_measured *element, const void *user); /* traced as a loop's body */
    const void *user;
    unsigned written; /* bit k is set if view k receives what `measure` leaves in values[k] */
    size_t sizes;     /* the number of maxima, from 1 to AD_MAX_MEASURES */
} ad_measuring;

/* Runs the loop, and sets largest[k] to the maximum of sizes[k] over all elements, or to 0 if that
 * is larger. */
ad_status ad_measure_elements(const ad_measuring *spec, const ad_view *views, size_t count,
                              double *largest);

/* The maximum norms of a view a, and of its difference a - b from another. */
typedef struct ad_sizes {
    double of_a, of_difference;
} ad_sizes;

/* Finds the maximum norms of a and of a - b. A NaN counts as infinite. */
ad_status ad_measure(const ad_view *a, const ad_view *b, ad_sizes *sizes);

/* During a sweep, finds the maximum norm of the adjoint of a view. */
ad_status ad_measure_adjoint(const ad_view *view, double *largest);

#endif
