/* Validates and completes specs, and answers questions about their strides. */
#include "view/layout.h"

#include "base/error.h"
#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [AD_FLOAT64] = {"float64", sizeof(double)},
    [AD_FLOAT32] = {"float32", sizeof(float)},
    [AD_INT32] = {"int32", sizeof(int32_t)},
    [AD_INT64] = {"int64", sizeof(int64_t)},
};

size_t ad_type_size(ad_type type)
{
    return types[type].size;
}

ad_status ad_space_validate(ad_space space)
{
    if (space != AD_HOST && space != AD_CUDA)
        return ad_fail(AD_ERROR_ARGUMENT, "%d is not a memory space; use AD_HOST or AD_CUDA",
                       (int)space);
    return AD_OK;
}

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
    if ((unsigned)spec->type >= AD_LENGTH(types))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%d is not an element type; use AD_FLOAT64, AD_FLOAT32, AD_INT32 or "
                       "AD_INT64",
                       (int)spec->type);
    if ((spec->adjoint || spec->tangents) && spec->type != AD_FLOAT64 && spec->type != AD_FLOAT32)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "a view of integers (%s) cannot have an adjoint or tangents; use a "
                       "floating type, or leave them out",
                       types[spec->type].name);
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

/* Lists the dimensions of a left or right layout by rising stride. */
static void order_of_layout(int rank, ad_layout layout, int *order)
{
    for (int k = 0; k < rank; k++)
        order[k] = layout == AD_LAYOUT_LEFT ? k : rank - 1 - k;
}

void ad_spec_order(const ad_view_spec *spec, int order[AD_MAX_RANK])
{
    for (int d = 0; d < spec->rank; d++) {
        int k = d;
        for (; k > 0 && spec->strides[order[k - 1]] >= spec->strides[d]; k--)
            order[k] = order[k - 1];
        order[k] = d;
    }
}

bool ad_specs_match(const ad_view_spec *a, const ad_view_spec *b)
{
    bool same = a->rank == b->rank;
    for (int d = 0; same && d < a->rank; d++)
        same = a->extents[d] == b->extents[d] && a->strides[d] == b->strides[d];
    return same;
}

bool ad_spec_is_nested(const ad_view_spec *spec)
{
    int order[AD_MAX_RANK];
    ad_spec_order(spec, order);
    int64_t span = 0;
    for (int k = 0; k < spec->rank; k++) {
        const int64_t extent = spec->extents[order[k]], stride = spec->strides[order[k]];
        if (extent > 1 && stride <= span)
            return false;
        span += (extent - 1) * stride;
    }
    return true;
}

/* Whether the elements are contiguous with the dimensions in this order, the fastest first. The
 * stride of a dimension with fewer than two elements does not matter. */
static bool is_packed_in(const ad_view_spec *spec, const int *order)
{
    int64_t stride = 1;
    for (int k = 0; k < spec->rank; k++) {
        const int64_t extent = spec->extents[order[k]];
        if (extent > 1 && spec->strides[order[k]] != stride)
            return false;
        stride *= AD_MAX(extent, 1);
    }
    return true;
}

static bool has_layout(const ad_view_spec *spec, ad_layout layout)
{
    int order[AD_MAX_RANK];
    order_of_layout(spec->rank, layout, order);
    return is_packed_in(spec, order);
}

/* A hash of the strides, by the 64-bit prime of FNV. It is never 0. A complete spec keeps it in
 * `described_`, so a spec that comes back from the user shows whether its strides are still
 * ours. */
static uint64_t hash_strides(const ad_view_spec *spec)
{
    uint64_t hash = 0;
    for (int d = 0; d < AD_MAX_RANK; d++)
        hash = (hash ^ (uint64_t)spec->strides[d]) * UINT64_C(0x100000001b3);
    return hash << 1 | 1;
}

void ad_spec_update_layout(ad_view_spec *spec)
{
    spec->described_ = hash_strides(spec);
    const bool left = has_layout(spec, AD_LAYOUT_LEFT);
    if (left && spec->layout == AD_LAYOUT_LEFT)
        return;
    if (has_layout(spec, AD_LAYOUT_RIGHT))
        spec->layout = AD_LAYOUT_RIGHT;
    else
        spec->layout = left ? AD_LAYOUT_LEFT : AD_LAYOUT_STRIDED;
}

void ad_spec_pack(ad_view_spec *spec)
{
    int order[AD_MAX_RANK];
    if (spec->layout == AD_LAYOUT_STRIDED)
        ad_spec_order(spec, order);
    else
        order_of_layout(spec->rank, spec->layout, order);
    const bool together = spec->tangent_layout == AD_TANGENTS_TOGETHER;
    int64_t stride = together ? spec->tangents + 1 : 1;
    for (int k = 0; k < spec->rank; k++) {
        spec->strides[order[k]] = stride;
        stride *= AD_MAX(spec->extents[order[k]], 1);
    }
    spec->tangent_stride = !spec->tangents ? 0 : together ? 1 : stride;
    ad_spec_update_layout(spec);
}

ad_view_spec ad_spec_flat(const ad_view_spec *spec)
{
    ad_view_spec flat = *spec;
    if (!spec->tangents)
        return flat;
    flat.extents[flat.rank] = spec->tangents + 1;
    flat.strides[flat.rank] = spec->tangent_stride;
    flat.rank++;
    flat.tangents = 0;
    flat.tangent_layout = AD_TANGENTS_IN_PLANES;
    flat.tangent_stride = 0;
    return flat;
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
    if (given.layout == AD_LAYOUT_STRIDED || given.described_ == hash_strides(&given))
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

size_t ad_spec_span_bytes(const ad_view_spec *spec)
{
    int64_t last = spec->tangents * spec->tangent_stride;
    for (int d = 0; d < spec->rank; d++) {
        if (spec->extents[d] == 0)
            return 0;
        last += (spec->extents[d] - 1) * spec->strides[d];
    }
    return (size_t)(last + 1) * ad_type_size(spec->type);
}

int64_t ad_view_size(const ad_view *view)
{
    int64_t count = 1;
    for (int d = 0; d < view->spec.rank; d++)
        count *= view->spec.extents[d];
    return count;
}

bool ad_view_is_dense(const ad_view *view)
{
    int order[AD_MAX_RANK];
    ad_spec_order(&view->spec, order);
    return ad_view_size(view) == 0 || is_packed_in(&view->spec, order);
}

/* The limit on elements keeps the extents to 25 digits in all, so the text fits. */
ad_view_text ad_view_to_text(const ad_view *view)
{
    const ad_view_spec *spec = &view->spec;
    ad_view_text result = {"("};
    size_t length = 1;
    for (int d = 0; d < spec->rank; d++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   d ? ", " : "", spec->extents[d]);
    length +=
        (size_t)snprintf(result.text + length, sizeof result.text - length, ") %s in %s memory",
                         types[spec->type].name, ad_space_to_text(spec->space));
    if (spec->tangents)
        snprintf(result.text + length, sizeof result.text - length, " with %d tangent%s",
                 spec->tangents, spec->tangents > 1 ? "s" : "");
    return result;
}
