/* Running a user's function at one point, and recording that it ran. */
#ifndef AD_TAPE_RULES_CALL_H
#define AD_TAPE_RULES_CALL_H

#include "ops/external.h"

/* Writes y as ad_function_forward does, and jacobian[j * inputs + i] = dy[j] / dx[i]. */
typedef ad_status (*ad_linearise)(const ad_function *function, const double *x, double *y,
                                  double *jacobian);

/* Refuses missing arrays, and more entries than a tape can hold. */
ad_status ad_call_check_arrays(const char *caller, const ad_real *x, size_t n, const ad_real *y,
                               size_t m);

/* Computes y, which may overlap x, and records a call followed by its outputs.
 * Given `linearise`, the tape keeps the Jacobian and its sweeps call nothing.
 * The function is released; NULL stands for a lack of memory. */
ad_status ad_call_function(ad_function *function, ad_linearise linearise, const ad_real *x,
                           ad_real *y);

/* Keeps a failure on the tape and spoils y. Returns the status. */
ad_status ad_call_finish(ad_status status, ad_real *y, size_t m);

#endif
