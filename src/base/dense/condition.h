/* Equilibration and condition estimates for a square matrix. The matrix is reached only through
 * callbacks that multiply or solve with a vector in host memory, so it may itself be anywhere: see
 * eliminate.c for plain arrays, and library/linalg for views. No result depends on how the rows and
 * columns are scaled, and each costs a few calls of the callbacks. */
#ifndef AD_BASE_DENSE_CONDITION_H
#define AD_BASE_DENSE_CONDITION_H

#include <adtape/status.h>
#include <stdbool.h>
#include <stddef.h>

/* Replaces x by M x, or by M^T x, for some matrix M that `matrix` describes. */
typedef ad_status (*ad_vector_map)(const void *matrix, bool transpose, double *x);

/* Finds a power of two for each row, such that partial pivoting is stable once the rows are
 * multiplied by them. `magnitudes` multiplies by |A|. If the rows are best left as they are, or
 * one is zero or not finite, *needed is false and `scales` holds nothing. */
ad_status ad_equilibrate(const void *matrix, size_t n, ad_vector_map magnitudes, double *scales,
                         bool *needed);

/* How far the solutions of a factorised system can be trusted. */
typedef enum ad_condition {
    AD_WELL_CONDITIONED, /* rounding costs less than half of the digits */
    AD_ILL_CONDITIONED,  /* it costs more, or the estimate overflowed */
    AD_SINGULAR          /* the rounding errors of the factors could hide a singular matrix */
} ad_condition;

/* Estimates the condition of A from its factors L U. `magnitudes` multiplies by |L| |U|, and
 * `solve` by the inverse of L U. */
ad_status ad_estimate_condition(const void *factors, size_t n, ad_vector_map magnitudes,
                                ad_vector_map solve, ad_condition *condition);

/* Checks a verdict of AD_SINGULAR, which is pessimistic since it assumes that all rounding errors
 * add up. Tells whether iterative refinement with the factors converges fast, which it cannot for a
 * singular matrix. `multiply` multiplies by A. */
ad_status ad_refinement_converges(const void *factors, size_t n, ad_vector_map multiply,
                                  ad_vector_map solve, bool *converges);

/* A pivot is what is left of an element after products have been subtracted from it. Returns the
 * fraction of the largest product below which a pivot of an n by n matrix is only rounding
 * error. */
double ad_lost_pivot_share(size_t n);

#endif
