/* Operations on arrays of ad_real, each recorded as one node. All replay
 * without guards. A failure is kept on the tape, as for any operation. */
#ifndef ADTAPE_FUSED_H
#define ADTAPE_FUSED_H

#include <adtape/real.h>

/* The sum, from left to right; 0 if n is 0. */
AD_API_ ad_real ad_sum(const ad_real *x, size_t n);

/* The sum of x[i] * y[i]. */
AD_API_ ad_real ad_dot(const ad_real *x, const ad_real *y, size_t n);

/* The product; 1 if n is 0. Its derivatives are right where factors are 0. */
AD_API_ ad_real ad_product(const ad_real *x, size_t n);

/* The sum of squares. */
AD_API_ ad_real ad_squared_norm(const ad_real *x, size_t n);

/* The Euclidean norm, without overflow or underflow. At 0 its first derivatives are 0, and its
 * second ones NaN. */
AD_API_ ad_real ad_norm(const ad_real *x, size_t n);

/* The log of the sum of exp(x[i]), without overflow; -inf if n is 0. */
AD_API_ ad_real ad_logsumexp(const ad_real *x, size_t n);

/* The sum of coefficients[k] * x^k over k < n, by Horner's rule. */
AD_API_ ad_real ad_polynomial(ad_real x, const ad_real *coefficients, size_t n);
#define ad_polynomial(x, ...) ad_polynomial(AD_REAL(x), __VA_ARGS__)

/* The broken line through the n >= 1 points (knots[i], values[i]), at x. It is
 * level beyond the ends. At a knot the slope is that of the piece to the right,
 * and at the last knot that of the last piece. Knots and values may be active;
 * ad_consts makes them from numbers. Knots that are not finite and strictly
 * increasing are an error; in a replay, or if a loop's body loads or computes
 * them, they give NaN. Recording it takes time in proportion to n, and a
 * program searches the knots. For many calls on the tape, see ad_curve_new. */
AD_API_ ad_real ad_interpolate(ad_real x, const ad_real *knots, const ad_real *values, size_t n);
#define ad_interpolate(x, ...) ad_interpolate(AD_REAL(x), __VA_ARGS__)

#endif
