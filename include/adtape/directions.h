/* Forward mode at the recorded point, and sweeps in k directions at once.
 *
 * Arrays hold one direction after another. A sweep takes k doubles for each node. On
 * failure its output is filled with NaN. A recording that has operations on views is
 * refused by name, with AD_ERROR_UNSUPPORTED: see <adtape/tangent.h> for those. */
#ifndef ADTAPE_DIRECTIONS_H
#define ADTAPE_DIRECTIONS_H

#include <adtape/tape.h>

/* tangent[j] is the sum of direction[i] * dy[j] / dx[i] over i < n, for j < m. */
AD_API ad_status ad_jvp(ad_tape *tape, const ad_real *x, const double *direction, size_t n,
                        const ad_real *y, size_t m, double *tangent);

/* As ad_jvp for k directions of n numbers, which give k tangents of m, in one sweep. */
AD_API ad_status ad_jvp_many(ad_tape *tape, const ad_real *x, const double *directions, size_t n,
                             const ad_real *y, size_t m, size_t k, double *tangents);

/* As ad_vjp for k sets of m seeds, which give k gradients of n, in one sweep. */
AD_API ad_status ad_vjp_many(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                             const ad_real *x, size_t n, size_t k, double *gradients);

#endif
