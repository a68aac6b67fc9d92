/* Equilibration and condition estimates for square matrices, which are reached only through
 * products and solves with vectors in host memory. Neither depends on the units of the rows and
 * columns, and each costs a few of those operations. */
#ifndef AD_BASE_DENSE_CONDITION_H
#define AD_BASE_DENSE_CONDITION_H

#include <adtape/status.h>
#include <stdbool.h>
#include <stddef.h>

/* Replaces x by its image under a linear map, or under the transpose of that. */
typedef ad_status (*ad_vector_map)(const void *matrix, bool transpose, double *x);

/* Finds a power of two for each row, such that partial pivoting is stable once the rows are
 * multiplied by them. `magnitudes` multiplies by |A|. If the rows are best left as they are, or
 * one is zero or not finite, *needed is false and `scales` holds nothing. */
ad_status ad_equilibrate(const void *matrix, size_t n, ad_vector_map magnitudes, double *scales,
                         bool *needed);

typedef enum ad_condition {
    AD_WELL_CONDITIONED, /* rounding costs less than half of the digits */
    AD_ILL_CONDITIONED,  /* also if the estimate left the range of doubles */
    AD_SINGULAR          /* the rounding errors of the factors could hide a singular matrix */
} ad_condition;

/* Judges the factors A = L U. `magnitudes` multiplies by |L| |U|, and `solve` by the inverse. */
ad_status ad_estimate_condition(const void *factors, size_t n, ad_vector_map magnitudes,
                                ad_vector_map solve, ad_condition *condition);

/* A second opinion on AD_SINGULAR, which assumes that all rounding errors add up. Says whether
 * iterative refinement with the factors converges fast, as it cannot for a singular matrix. */
ad_status ad_refinement_converges(const void *factors, size_t n, ad_vector_map multiply,
                                  ad_vector_map solve, bool *converges);

/* A pivot is what is left of an element after products have been subtracted from it. Below this
 * share of one of them, it is no more than their rounding error. */
double ad_lost_pivot_share(size_t n);

#endif
