/* Recording from a file that is compiled with unsafe floating-point optimisations. */
#ifndef TESTS_TAPE_REORDERED_H
#define TESTS_TAPE_REORDERED_H

#include <adtape.h>

/* Records (1 + 1e16) - 1e16, 5 / 3, -0 + 0 and -0 * 0, in code that invites simplifying them. */
void record_reordered(ad_real one, ad_real five, ad_real minus_zero, ad_real *results);

#endif
