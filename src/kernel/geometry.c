/* Arithmetic on boxes, affine functions and accesses. See geometry.h. */
#include "kernel/geometry.h"

#include "base/memory.h"

int64_t ad_box_size(const ad_box *box)
{
    for (int d = 0; d < AD_MAX_RANK; d++)
        if (box->along[d].end <= box->along[d].begin)
            return 0;
    int64_t size = 1;
    for (int d = 0; d < AD_MAX_RANK; d++)
        if (__builtin_mul_overflow(size, box->along[d].end - box->along[d].begin, &size))
            return INT64_MAX;
    return size;
}

ad_box ad_box_intersection(const ad_box *a, const ad_box *b)
{
    ad_box common;
    for (int d = 0; d < AD_MAX_RANK; d++)
        common.along[d] = (ad_range){AD_MAX(a->along[d].begin, b->along[d].begin),
                                     AD_MIN(a->along[d].end, b->along[d].end)};
    return common;
}

ad_box ad_box_hull(const ad_box *a, const ad_box *b)
{
    if (!ad_box_size(a) || !ad_box_size(b))
        return ad_box_size(a) ? *a : *b;
    ad_box hull;
    for (int d = 0; d < AD_MAX_RANK; d++)
        hull.along[d] = (ad_range){AD_MIN(a->along[d].begin, b->along[d].begin),
                                   AD_MAX(a->along[d].end, b->along[d].end)};
    return hull;
}

ad_box ad_box_shifted(const ad_box *box, const int64_t *shift)
{
    ad_box moved;
    for (int d = 0; d < AD_MAX_RANK; d++)
        moved.along[d] = (ad_range){box->along[d].begin + shift[d], box->along[d].end + shift[d]};
    return moved;
}

int ad_affine_dimension(const ad_affine *affine)
{
    int found = AD_NO_DIMENSION;
    for (int d = 0; d < AD_MAX_RANK; d++)
        if (affine->coefficients[d])
            found = found == AD_NO_DIMENSION ? d : AD_MANY_DIMENSIONS;
    return found;
}

ad_range ad_affine_range(const ad_affine *affine, const ad_box *box)
{
    ad_range range = {affine->constant, affine->constant + 1};
    for (int d = 0; d < AD_MAX_RANK; d++) {
        const int64_t first = affine->coefficients[d] * box->along[d].begin;
        const int64_t last = affine->coefficients[d] * (box->along[d].end - 1);
        range.begin += AD_MIN(first, last);
        range.end += AD_MAX(first, last);
    }
    return range;
}

ad_range ad_affine_where_not_negative(const ad_affine *affine)
{
    const int64_t coefficient = affine->coefficients[ad_affine_dimension(affine)],
                  size = llabs(coefficient);
    const int64_t steps = affine->constant / size - (affine->constant % size < 0);
    return coefficient > 0 ? (ad_range){-steps, INT64_MAX} : (ad_range){INT64_MIN, steps + 1};
}

ad_box ad_access_items(const ad_access *access, int rank)
{
    ad_box items = access->domain;
    for (int d = rank; d < AD_MAX_RANK; d++)
        items.along[d] = (ad_range){0, items.along[d].begin < items.along[d].end};
    return items;
}

/* The arithmetic is unsigned so that it may wrap: the terms can overflow for items outside the
 * domain, while their sum is right for those inside. */
ad_affine ad_access_offset(const ad_access *access, const ad_view *view)
{
    uint64_t constant = 0, coefficients[AD_MAX_RANK] = {0};
    for (int v = 0; v < view->spec.rank; v++) {
        const uint64_t stride = (uint64_t)view->spec.strides[v];
        constant += stride * (uint64_t)access->index[v].constant;
        for (int d = 0; d < AD_MAX_RANK; d++)
            coefficients[d] += stride * (uint64_t)access->index[v].coefficients[d];
    }
    ad_affine offset = {.constant = (int64_t)constant};
    for (int d = 0; d < AD_MAX_RANK; d++)
        offset.coefficients[d] = (int64_t)coefficients[d];
    return offset;
}

ad_view ad_access_region(const ad_access *access, const ad_view *view)
{
    ad_view region = *view;
    if (access->indirect)
        return region;
    const ad_affine offset = ad_access_offset(access, view);
    const bool empty = !ad_box_size(&access->domain);
    uint64_t first = (uint64_t)offset.constant;
    region.spec.rank = AD_MAX_RANK;
    region.spec.layout = AD_LAYOUT_STRIDED;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        const ad_range range = access->domain.along[d];
        region.spec.extents[d] = empty ? 0 : range.end - range.begin;
        region.spec.strides[d] = region.spec.extents[d] > 1 ? llabs(offset.coefficients[d]) : 0;
        first += (uint64_t)offset.coefficients[d] *
                 (uint64_t)(offset.coefficients[d] < 0 ? range.end - 1 : range.begin);
    }
    region.offset += empty ? 0 : (int64_t)first;
    return region;
}
