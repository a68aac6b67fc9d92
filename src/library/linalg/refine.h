/* Checks the result of a user's linear solver row by row, and improves it by iterative refinement.
 * A row *passes* if its residual, that entry of b - A x, is within the tolerance relative to the
 * row's own terms, |b| + |A| |x|. refine.c gives the details. */
#ifndef AD_LIBRARY_LINALG_REFINE_H
#define AD_LIBRARY_LINALG_REFINE_H

#include "library/linalg/callback.h"

/* An operator A, which is known only by its products with vectors, and the user's solver for it. */
typedef struct ad_linear_system {
    const ad_callback *solver; /* solves A result = x */
    /* Sets product = A x, unrecorded. Both views are temporaries. */
    ad_status (*apply)(void *context, ad_view *product, ad_view *x);
    void *context;
    double tolerance, negligible; /* as in ad_operator_spec */
    const char *advice; /* the remedy that an error message gives if the solver is wrong */
} ad_linear_system;

/* On entry, `x` holds the solver's result for the right-hand side `b`, and `product` holds A x.
 * Improves x until every row passes, or gives AD_ERROR_NUMERIC. All three views are from
 * ad_callback_temporary, and `product` is overwritten. */
ad_status ad_refine(const ad_linear_system *system, const ad_view *b, ad_view *x, ad_view *product);

#endif
