/* Small dense linear systems. */
#ifndef AD_RULES_ELIMINATE_H
#define AD_RULES_ELIMINATE_H

#include <stdbool.h>
#include <stddef.h>

/* `rows` holds [A | B]: m rows of `width` numbers, with A square. Replaces B by
 * the solution of A X = B, and destroys A. False if A is not finite, or singular
 * to working precision whatever the units of its rows and columns. In B, zero wins.
 * `column_exponents` is scratch for m numbers. */
bool ad_eliminate(double *rows, size_t m, size_t width, int *column_exponents);

#endif
