/* Interpolation in one dimension. */
#include "library/interpolate/axis.h"
#include "library/interpolate/spline.h"
#include "tape/errors.h"
#include "tape/record.h"

#include <math.h>

struct ad_curve {
    ad_axis axis;
    ad_table *values;
    ad_table *second_derivatives; /* NULL unless it is a spline */
};

static ad_status fill(ad_curve *curve, ad_interpolation method, const ad_real *knots,
                      const ad_real *values, size_t n)
{
    if (!values)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_curve_new: the values must not be NULL");
    AD_TRY(ad_axis_init(&curve->axis, method, knots, n, "ad_curve_new"));
    AD_TRY(ad_table_new(values, n, &curve->values));
    if (method == AD_LINEAR)
        return AD_OK;
    AD_SCOPED ad_real *solved = ad_array_new(n, sizeof *solved);
    if (!solved)
        return ad_fail_memory();
    const ad_spline_layout layout = {.splines = 1, .knot_stride = 1};
    AD_TRY(ad_solve_splines(knots, n, layout, values, solved));
    return ad_table_new(solved, n, &curve->second_derivatives);
}

ad_status ad_curve_new(ad_interpolation method, const ad_real *knots, const ad_real *values,
                       size_t n, ad_curve **curve)
{
    if (!curve)
        return ad_tape_keep_error(ad_fail_null("curve"));
    *curve = ad_array_new(1, sizeof **curve);
    const ad_status status = *curve ? fill(*curve, method, knots, values, n) : ad_fail_memory();
    if (status == AD_OK)
        return AD_OK;
    ad_curve_free(*curve);
    *curve = NULL;
    return ad_tape_keep_error(status);
}

ad_real(ad_curve_at)(const ad_curve *curve, ad_real x)
{
    if (!curve)
        return ad_record_failure(ad_fail_null("curve"), NAN);
    const ad_place place = ad_axis_locate(&curve->axis, x);
    ad_piece_ends ends = {0};
    for (int end = 0; end < 2; end++) {
        const ad_real k = place.indices[end];
        ends.values[end] = ad_table_get(curve->values, k);
        if (curve->second_derivatives)
            ends.second_derivatives[end] = ad_table_get(curve->second_derivatives, k);
    }
    return ad_place_value(&place, &ends);
}

void ad_curve_free(ad_curve *curve)
{
    if (!curve)
        return;
    ad_axis_free(&curve->axis);
    ad_table_free(curve->values);
    ad_table_free(curve->second_derivatives);
    free(curve);
}
