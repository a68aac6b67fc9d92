/* Computes with the extents and strides of valid specs. */
#include "view/layout.h"

#include "base/memory.h"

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

const char *ad_type_to_text(ad_type type)
{
    return (unsigned)type < AD_LENGTH(types) ? types[type].name : NULL;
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
 * `described_`. */
static uint64_t hash_strides(const ad_view_spec *spec)
{
    uint64_t hash = 0;
    for (int d = 0; d < AD_MAX_RANK; d++)
        hash = (hash ^ (uint64_t)spec->strides[d]) * UINT64_C(0x100000001b3);
    return hash << 1 | 1;
}

bool ad_spec_has_described_strides(const ad_view_spec *spec)
{
    return spec->described_ == hash_strides(spec);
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
