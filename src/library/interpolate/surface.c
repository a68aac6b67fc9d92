/* Interpolation in two dimensions: first along y, at the two x knots around the place, and then
 * along x between the results.
 *
 * A spline along x needs second derivatives in x at those two knots. They are splines along y
 * themselves, because a spline is linear in its values. So four tables, all made beforehand, give
 * the bicubic spline from the four corners of one cell. */
#include "library/interpolate/axis.h"
#include "library/interpolate/spline.h"
#include "tape/errors.h"
#include "tape/record.h"

#include <adtape/ops.h>
#include <math.h>

/* A function on the grid, to be interpolated along y. Its tables have a row for each x knot. */
typedef struct field {
    ad_table *values;
    ad_table *second_derivatives; /* in y; NULL unless the surface is a spline */
} field;

struct ad_surface {
    ad_axis x, y;
    field function;
    field second_derivative; /* in x; its tables are NULL unless the surface is a spline */
};

static ad_status fill_field(const ad_surface *surface, const ad_real *y_knots,
                            const ad_real *values, field *filled)
{
    const size_t nx = surface->x.size, ny = surface->y.size;
    AD_TRY(ad_table_new(values, nx * ny, &filled->values));
    if (surface->y.method == AD_LINEAR)
        return AD_OK;
    AD_SCOPED ad_real *solved = ad_array_new(nx * ny, sizeof *solved);
    if (!solved)
        return ad_fail_memory();
    const ad_spline_layout rows = {.splines = nx, .spline_stride = ny, .knot_stride = 1};
    AD_TRY(ad_solve_splines(y_knots, ny, rows, values, solved));
    return ad_table_new(solved, nx * ny, &filled->second_derivatives);
}

static ad_status fill(ad_surface *surface, ad_interpolation method, const ad_real *x_knots,
                      size_t nx, const ad_real *y_knots, size_t ny, const ad_real *values)
{
    if (!values)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_surface_new: the values must not be NULL");
    if (ny && nx > AD_MAX_TABLE_SIZE / ny)
        return ad_fail(AD_ERROR_LIMIT,
                       "ad_surface_new: %zu by %zu points are more than the limit of %d; use a "
                       "coarser grid",
                       nx, ny, AD_MAX_TABLE_SIZE);
    AD_TRY(ad_axis_init(&surface->x, method, x_knots, nx, "ad_surface_new"));
    AD_TRY(ad_axis_init(&surface->y, method, y_knots, ny, "ad_surface_new"));
    AD_TRY(fill_field(surface, y_knots, values, &surface->function));
    if (method == AD_LINEAR)
        return AD_OK;
    AD_SCOPED ad_real *solved = ad_array_new(nx * ny, sizeof *solved);
    if (!solved)
        return ad_fail_memory();
    const ad_spline_layout columns = {.splines = ny, .spline_stride = 1, .knot_stride = ny};
    AD_TRY(ad_solve_splines(x_knots, nx, columns, values, solved));
    return fill_field(surface, y_knots, solved, &surface->second_derivative);
}

ad_status ad_surface_new(ad_interpolation method, const ad_real *x_knots, size_t nx,
                         const ad_real *y_knots, size_t ny, const ad_real *values,
                         ad_surface **surface)
{
    if (!surface)
        return ad_tape_keep_error(ad_fail_null("surface"));
    *surface = ad_array_new(1, sizeof **surface);
    const ad_status status =
        *surface ? fill(*surface, method, x_knots, nx, y_knots, ny, values) : ad_fail_memory();
    if (status == AD_OK)
        return AD_OK;
    ad_surface_free(*surface);
    *surface = NULL;
    return ad_tape_keep_error(status);
}

/* Interpolates between two neighbouring entries of a row of the field. */
static ad_real along_y(const field *f, const ad_place *y, const ad_real entries[2])
{
    ad_piece_ends ends = {0};
    for (int end = 0; end < 2; end++) {
        ends.values[end] = ad_table_get(f->values, entries[end]);
        if (f->second_derivatives)
            ends.second_derivatives[end] = ad_table_get(f->second_derivatives, entries[end]);
    }
    return ad_place_value(y, &ends);
}

ad_real(ad_surface_at)(const ad_surface *surface, ad_real x, ad_real y)
{
    if (!surface)
        return ad_record_failure(ad_fail_null("surface"), NAN);
    const ad_place in_x = ad_axis_locate(&surface->x, x), in_y = ad_axis_locate(&surface->y, y);
    ad_piece_ends ends = {0};
    for (int end = 0; end < 2; end++) {
        const ad_real row = ad_mul(in_x.indices[end], (double)surface->y.size);
        const ad_real left = ad_add(row, in_y.indices[0]);
        const ad_real entries[] = {left, surface->y.size > 1 ? ad_add(left, 1) : left};
        ends.values[end] = along_y(&surface->function, &in_y, entries);
        if (surface->second_derivative.values)
            ends.second_derivatives[end] = along_y(&surface->second_derivative, &in_y, entries);
    }
    return ad_place_value(&in_x, &ends);
}

void ad_surface_free(ad_surface *surface)
{
    if (!surface)
        return;
    ad_axis_free(&surface->x);
    ad_axis_free(&surface->y);
    ad_table_free(surface->function.values);
    ad_table_free(surface->function.second_derivatives);
    ad_table_free(surface->second_derivative.values);
    ad_table_free(surface->second_derivative.second_derivatives);
    free(surface);
}
