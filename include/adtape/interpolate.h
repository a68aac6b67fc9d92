/* Curves and surfaces through given points. Making one takes time in proportion to its points, and
 * each evaluation then takes logarithmic time or less, on the tape and in a replay. Knots and
 * values may be active, and derivatives of every order exist for them and for the place.
 *
 * As with ad_interpolate, the result is level beyond the ends: each coordinate is held at its first
 * or last knot. At a knot the derivatives are those of the piece to the right, and at the last knot
 * those of the last piece. The knots of each axis must be finite and strictly increasing. If they
 * are not, the call fails, or in a replay the item is flagged with AD_ITEM_BAD_INDEX.
 *
 * A curve or a surface lasts as long as a table of its knots and values would: see table.h. Every
 * failure is also kept on the current recording. */
#ifndef ADTAPE_INTERPOLATE_H
#define ADTAPE_INTERPOLATE_H

#include <adtape/real.h>

/* How the points are joined along each axis. */
typedef enum ad_interpolation {
    AD_LINEAR = 0,      /* by straight lines, with the bits of ad_interpolate */
    AD_CUBIC_SPLINE = 1 /* by the natural spline, whose second derivative is 0 at both ends */
} ad_interpolation;

typedef struct ad_curve ad_curve;
typedef struct ad_surface ad_surface;

/* Makes the curve through the n >= 1 points (knots[i], values[i]), which it copies. On failure
 * *curve is NULL. */
AD_API_ ad_status ad_curve_new(ad_interpolation method, const ad_real *knots, const ad_real *values,
                               size_t n, ad_curve **curve);

/* The curve's value at x. */
AD_API_ ad_real ad_curve_at(const ad_curve *curve, ad_real x);
#define ad_curve_at(curve, x) ad_curve_at(curve, AD_REAL(x))

/* Makes the bilinear or bicubic surface that has the value values[i * ny + j] at
 * (x_knots[i], y_knots[j]). It is the tensor product of two curves, and copies its arguments. On
 * failure *surface is NULL. */
AD_API_ ad_status ad_surface_new(ad_interpolation method, const ad_real *x_knots, size_t nx,
                                 const ad_real *y_knots, size_t ny, const ad_real *values,
                                 ad_surface **surface);

/* The surface's value at (x, y). */
AD_API_ ad_real ad_surface_at(const ad_surface *surface, ad_real x, ad_real y);
#define ad_surface_at(surface, x, y) ad_surface_at(surface, AD_REAL(x), AD_REAL(y))

/* Free a curve or a surface. Recordings and programs that have used it stay valid. NULL is
 * ignored. */
AD_API_ void ad_curve_free(ad_curve *curve);
AD_API_ void ad_surface_free(ad_surface *surface);

#endif
