/* Checking knots, finding a place among them, and the formulas for one piece: see axis.h. */
#include "library/interpolate/axis.h"

#include "tape/record.h"

#include <adtape/branch.h>
#include <adtape/fused.h>
#include <adtape/ops.h>
#include <math.h>

/* Gives whether the knots are finite and rise. The result is the constant 0 if any part of the test
 * is known to fail. While a body is traced, only the parts that are constant are known. */
static ad_real test_knots(const ad_real *knots, size_t size)
{
    const ad_tape *tape = ad_tape_current();
    const bool is_traced = tape && tape->symbolic;
    ad_real all = ad_const(1);
    for (size_t k = 0; k <= size; k++) {
        const ad_real rises = ad_lt(k > 0 ? knots[k - 1] : ad_const(-INFINITY),
                                    k < size ? knots[k] : ad_const(INFINITY));
        if (ad_peek(rises) == 0 && !(is_traced && rises.id_))
            return ad_const(0);
        if (rises.id_)
            all = ad_and(all, rises);
    }
    return all;
}

ad_status ad_axis_init(ad_axis *axis, ad_interpolation method, const ad_real *knots, size_t size,
                       const char *caller)
{
    if (method != AD_LINEAR && method != AD_CUBIC_SPLINE)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: the method must be AD_LINEAR or AD_CUBIC_SPLINE",
                       caller);
    if (!knots || size == 0)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: an axis needs at least one knot", caller);
    *axis = (ad_axis){.method = method, .size = size};
    AD_TRY(ad_table_new(knots, size, &axis->knots));
    axis->is_valid = test_knots(knots, size);
    if (!axis->is_valid.id_ && ad_peek(axis->is_valid) == 0)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%s: the knots must be finite and strictly increasing; sort them, and "
                       "remove any that repeat",
                       caller);
    return AD_OK;
}

void ad_axis_free(ad_axis *axis)
{
    ad_table_free(axis->knots);
}

/* With t the fraction of the piece's width h, and s = 1 - t, the cubic with the values y and the
 * second derivatives m at its ends is
 *
 *     s y0 + t y1 - s t h^2 / 6 ((1 + s) m0 + (1 + t) m1) */
static ad_piece_ends spline_weights(ad_real x, const ad_real knots[2])
{
    /* Selects, unlike fmin and fmax, leave the whole derivative to x at an end. */
    const ad_real h = ad_sub(knots[1], knots[0]), before = ad_lt(x, knots[0]);
    const ad_real after = ad_gt(x, knots[1]);
    const ad_real offset = ad_sub(ad_select(ad_or(before, after), knots[0], x), knots[0]);
    const ad_real t = ad_select(after, 1, ad_div(offset, h)), s = ad_sub(1, t);
    const ad_real bend = ad_mul(ad_mul(ad_mul(s, h), ad_mul(t, h)), -1.0 / 6);
    return (ad_piece_ends){.values = {s, t},
                           .second_derivatives = {ad_fma(bend, s, bend), ad_fma(bend, t, bend)}};
}

ad_place ad_axis_locate(const ad_axis *axis, ad_real x)
{
    ad_real k = axis->size > 1 ? ad_table_search(axis->knots, x) : ad_const(0);
    /* An index out of range is what flags an item whose knots are bad. No offset of a row can
     * bring this one back into range. */
    if (axis->is_valid.id_)
        k = ad_select(axis->is_valid, k, -2.0 * AD_MAX_TABLE_SIZE);
    ad_place place = {.axis = axis, .x = x, .indices = {k, axis->size > 1 ? ad_add(k, 1) : k}};
    for (int end = 0; end < 2; end++)
        place.knots[end] = ad_table_get(axis->knots, place.indices[end]);
    if (axis->method == AD_CUBIC_SPLINE && axis->size > 1)
        place.weights = spline_weights(x, place.knots);
    return place;
}

ad_real ad_place_value(const ad_place *place, const ad_piece_ends *ends)
{
    if (place->axis->size == 1)
        return ends->values[0];
    if (place->axis->method == AD_LINEAR)
        return ad_interpolate(place->x, place->knots, ends->values, 2);
    const ad_real line = ad_dot(place->weights.values, ends->values, 2);
    return ad_add(line, ad_dot(place->weights.second_derivatives, ends->second_derivatives, 2));
}
