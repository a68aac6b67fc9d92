/* Runs a user's function of plain doubles at one point, and records it as a call on the tape.
 * ad_external and ad_implicit are built on this. */
#ifndef AD_TAPE_RULES_CALL_H
#define AD_TAPE_RULES_CALL_H

#include "ops/external.h"

/* Computes y as ad_function_forward does, and also jacobian[j * inputs + i] = dy[j] / dx[i]. */
typedef ad_status (*ad_linearise)(const ad_function *function, const double *x, double *y,
                                  double *jacobian);

/* Checks the n operands and m results given to the public function `caller`. It refuses NULL
 * arrays, and more entries than a tape can hold. */
ad_status ad_call_check_arrays(const char *caller, const ad_real *x, size_t n, const ad_real *y,
                               size_t m);

/* Computes y, which may overlap x, and records a call followed by its outputs. If `linearise` is
 * given, the tape keeps the Jacobian, and its sweeps run no callback. This takes over the caller's
 * reference to the function. A function of NULL means that allocating it failed. */
ad_status ad_call_function(ad_function *function, ad_linearise linearise, const ad_real *x,
                           ad_real *y);

/* Ends a public function that has m results. On failure it keeps the error on the tape, and makes
 * the results NaN with AD_FAILED_ID. Returns the status. */
ad_status ad_call_finish(ad_status status, ad_real *y, size_t m);

#endif
