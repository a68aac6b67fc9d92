/* Checking the result of a user's linear solver row by row, and improving it where it falls short.
 */
#ifndef AD_LIBRARY_LINALG_REFINE_H
#define AD_LIBRARY_LINALG_REFINE_H

#include "library/linalg/callback.h"

typedef struct ad_linear_system {
    const ad_callback *solver;
    /* image = A x, unrecorded. Both views are temporaries. */
    ad_status (*apply)(void *context, ad_view *image, ad_view *x);
    void *context;
    double tolerance, negligible; /* as in the spec */
    const char *advice;           /* for the message, if the solver is wrong */
} ad_linear_system;

/* `x` holds what the solver made of `b`, and `image` its image. Improves x, or gives
 * AD_ERROR_NUMERIC. All three are views from ad_callback_temporary; `image` is spoilt. */
ad_status ad_refine(const ad_linear_system *system, const ad_view *b, ad_view *x, ad_view *image);

#endif
