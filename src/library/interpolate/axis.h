/* One axis of a curve or a surface: its knots, and interpolation along it.
 *
 * This folder computes with the public operations and tables alone. So it needs no derivative rule
 * and no instruction of its own, and works wherever they do. */
#ifndef AD_LIBRARY_INTERPOLATE_AXIS_H
#define AD_LIBRARY_INTERPOLATE_AXIS_H

#include <adtape/interpolate.h>
#include <adtape/table.h>

/* All-zero bytes can be freed. */
typedef struct ad_axis {
    ad_interpolation method;
    ad_table *knots;
    size_t size;
    ad_real is_valid; /* whether the knots are finite and rise, which a replay must test again */
} ad_axis;

/* Checks the method and the knots, and copies them. `caller` is the function that messages name.
 * The axis must be freed after a failure too. */
ad_status ad_axis_init(ad_axis *axis, ad_interpolation method, const ad_real *knots, size_t size,
                       const char *caller);

/* Frees the knots. */
void ad_axis_free(ad_axis *axis);

/* What is known at the two ends of a piece. Only a spline uses the second derivatives. */
typedef struct ad_piece_ends {
    ad_real values[2], second_derivatives[2];
} ad_piece_ends;

/* A place on an axis. */
typedef struct ad_place {
    const ad_axis *axis;
    ad_real x;
    /* Of the ends of the piece that holds x, or is nearest. With one knot both are that knot. */
    ad_real indices[2], knots[2];
    ad_piece_ends weights; /* on a spline, the factor of each in the result */
} ad_place;

/* Finds the place of x, in logarithmic time. */
ad_place ad_axis_locate(const ad_axis *axis, ad_real x);

/* The interpolated value at a place. */
ad_real ad_place_value(const ad_place *place, const ad_piece_ends *ends);

#endif
