/* Refuses invalid specs, and fills in what valid ones leave out. See spec.h. */
#include "view/spec.h"

#include "base/error.h"
#include "base/memory.h"

#include <inttypes.h>

static ad_status check_derivatives(const ad_view_spec *spec)
{
    if (spec->tangents < 0 || spec->tangents > AD_MAX_TANGENTS)
        return ad_fail(spec->tangents < 0 ? AD_ERROR_ARGUMENT : AD_ERROR_LIMIT,
                       "the view has %d tangents; give it from 0 to %d", spec->tangents,
                       AD_MAX_TANGENTS);
    if ((unsigned)spec->tangent_layout > AD_TANGENTS_TOGETHER)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%d is not a layout of tangents; use AD_TANGENTS_IN_PLANES or "
                       "AD_TANGENTS_TOGETHER",
                       (int)spec->tangent_layout);
    if (spec->tangents && spec->rank == AD_MAX_RANK)
        return ad_fail(AD_ERROR_LIMIT, "a view with tangents has rank %d; merge two dimensions",
                       AD_MAX_RANK);
    return AD_OK;
}

static ad_status check_kinds(const ad_view_spec *spec)
{
    if (spec->rank < 0 || spec->rank > AD_MAX_RANK)
        return ad_fail(spec->rank < 0 ? AD_ERROR_ARGUMENT : AD_ERROR_LIMIT,
                       "the view has rank %d; give it a rank from 0 to %d", spec->rank,
                       AD_MAX_RANK);
    AD_TRY(ad_space_validate(spec->space));
    if ((unsigned)spec->layout > AD_LAYOUT_STRIDED)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%d is not a layout; use AD_LAYOUT_RIGHT, AD_LAYOUT_LEFT or "
                       "AD_LAYOUT_STRIDED",
                       (int)spec->layout);
    if (!ad_type_to_text(spec->type))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%d is not an element type; use AD_FLOAT64, AD_FLOAT32, AD_INT32 or "
                       "AD_INT64",
                       (int)spec->type);
    if ((spec->adjoint || spec->tangents) && spec->type != AD_FLOAT64 && spec->type != AD_FLOAT32)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "a view of integers (%s) cannot have an adjoint or tangents; use a "
                       "floating type, or leave them out",
                       ad_type_to_text(spec->type));
    return check_derivatives(spec);
}

/* An empty dimension counts as 1 here, so that the strides of an empty view fit too. */
static ad_status check_extents(const ad_view_spec *spec)
{
    int64_t count = 1;
    for (int d = 0; d < spec->rank; d++) {
        if (spec->extents[d] < 0)
            return ad_fail(AD_ERROR_ARGUMENT,
                           "extent %d of the view is negative (%" PRId64 "); make it 0 or more", d,
                           spec->extents[d]);
        if (__builtin_mul_overflow(count, AD_MAX(spec->extents[d], 1), &count) ||
            count > AD_MAX_ELEMENTS)
            return ad_fail(AD_ERROR_LIMIT, "the view is too large: its extents come to more than "
                                           "2^56 elements; make them smaller");
    }
    return AD_OK;
}

static ad_status check_strides(const ad_view_spec *spec)
{
    int64_t last = 0;
    for (int d = 0; d < spec->rank; d++) {
        if (spec->strides[d] < 0)
            return ad_fail(AD_ERROR_ARGUMENT,
                           "stride %d of the view is negative (%" PRId64 "); make it 0 or more", d,
                           spec->strides[d]);
        int64_t span;
        if (spec->strides[d] > AD_MAX_ELEMENTS ||
            __builtin_mul_overflow(spec->strides[d], AD_MAX(spec->extents[d] - 1, 0), &span) ||
            span >= AD_MAX_ELEMENTS - last)
            return ad_fail(AD_ERROR_LIMIT, "the view is too large: its strides span more than 2^56 "
                                           "elements; count them in elements, not bytes");
        last += span;
    }
    return AD_OK;
}

/* Sets the layout of the tangents from the strides: they lie together if they are nearer to their
 * value than any two elements are to each other. */
static void update_tangent_layout(ad_view_spec *spec)
{
    int64_t nearest = INT64_MAX;
    for (int d = 0; d < spec->rank; d++)
        if (spec->extents[d] > 1)
            nearest = AD_MIN(nearest, spec->strides[d]);
    if (!spec->tangents)
        spec->tangent_stride = 0;
    else if (nearest < INT64_MAX)
        spec->tangent_layout =
            spec->tangent_stride < nearest ? AD_TANGENTS_TOGETHER : AD_TANGENTS_IN_PLANES;
}

ad_status ad_spec_complete(ad_view_spec *spec)
{
    AD_TRY(check_kinds(spec));
    const ad_view_spec flat = ad_spec_flat(spec);
    AD_TRY(check_extents(&flat));
    for (int d = spec->rank; d < AD_MAX_RANK; d++)
        spec->extents[d] = spec->strides[d] = 0;
    if (spec->layout == AD_LAYOUT_STRIDED) {
        AD_TRY(check_strides(&flat));
        ad_spec_update_layout(spec);
        update_tangent_layout(spec);
    } else {
        ad_spec_pack(spec);
    }
    return AD_OK;
}

ad_status ad_spec_accept(ad_view_spec *spec, bool exists)
{
    ad_view_spec given = *spec;
    AD_TRY(ad_spec_complete(spec));
    if (given.layout == AD_LAYOUT_STRIDED || ad_spec_has_described_strides(&given))
        return AD_OK;
    bool differs = false;     /* the user's strides are not those of the layout */
    bool gives = false;       /* a stride that matters is set */
    bool lacks = false;       /* a stride that matters is 0 */
    bool contradicts = false; /* the strides do not rise, as AD_LAYOUT_LEFT says they do */
    for (int d = 0; d < given.rank; d++) {
        const bool matters = given.extents[d] > 1;
        differs |= matters && given.strides[d] && given.strides[d] != spec->strides[d];
        gives |= matters && given.strides[d];
        lacks |= matters && !given.strides[d];
        contradicts |=
            given.layout == AD_LAYOUT_LEFT && d && given.strides[d] < given.strides[d - 1];
    }
    /* Beside strides that are given, a 0 may be meant to repeat values. */
    differs |= gives && lacks && ad_spec_span_bytes(spec);
    lacks |= given.tangents && !given.tangent_stride;
    differs |= given.tangents && given.tangent_stride && !given.described_ &&
               given.tangent_stride != spec->tangent_stride;
    if (!differs || (contradicts && !exists && given.described_))
        return AD_OK;
    /* If the user edited some strides of a description, the others may be leftovers. */
    if (lacks || contradicts || given.described_)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the view has some strides that are not those of its layout; set "
                       "AD_LAYOUT_STRIDED and give them all, or make them all 0");
    given.layout = AD_LAYOUT_STRIDED;
    *spec = given;
    return ad_spec_complete(spec);
}
