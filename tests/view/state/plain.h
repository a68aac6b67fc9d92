/* Using memory as a user's own code would. Expected numbers in this folder are worked out from
 * calculus, and are model-labelled. */
#ifndef TESTS_VIEW_STATE_PLAIN_H
#define TESTS_VIEW_STATE_PLAIN_H

#include "kernel/shorthand.h"

/* An array of the user's in the space, which lasts until the test ends. */
double *array_in(ad_space space, const double *values, int64_t count);

/* Assigns elements of such an array, without the open recording's knowledge. */
void write_plainly(ad_space space, double *at, const double *values, int64_t count);

/* Copies elements of such an array to the host. */
double *read_plainly(ad_space space, double *at, int64_t count);

#endif
