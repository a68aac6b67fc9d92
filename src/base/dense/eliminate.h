/* Small dense linear systems. */
#ifndef AD_BASE_DENSE_ELIMINATE_H
#define AD_BASE_DENSE_ELIMINATE_H

#include <adtape/status.h>
#include <stddef.h>

/* `rows` holds [A | B]: m rows of `width` numbers, with A square. Replaces B by
 * the solution of A X = B, and destroys A. In B, 0 times infinity is 0. *log_determinant is log
 * |det A|. It is -inf, and there is no solution, if A is not finite, or singular to working
 * precision whatever the units of its rows and columns. */
ad_status ad_eliminate(double *rows, size_t m, size_t width, double *log_determinant);

#endif
