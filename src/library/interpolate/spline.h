/* The second derivatives of natural cubic splines at their knots. */
#ifndef AD_LIBRARY_INTERPOLATE_SPLINE_H
#define AD_LIBRARY_INTERPOLATE_SPLINE_H

#include <adtape/real.h>

/* Where the values of several splines on the same knots lie in one array. */
typedef struct ad_spline_layout {
    size_t splines;
    size_t spline_stride, knot_stride;
} ad_spline_layout;

/* Fills `second_derivatives`, which has the layout of `values`. The `size` knots must rise. The
 * work is linear in the number of values, and is recorded where they or the knots are active. */
ad_status ad_solve_splines(const ad_real *knots, size_t size, ad_spline_layout layout,
                           const ad_real *values, ad_real *second_derivatives);

#endif
