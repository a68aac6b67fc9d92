/* Reorders and merges the dimensions of views for an elementwise parallel loop. See walk.h. */
#include "library/array/walk.h"

#include "view/layout.h"

#include <string.h>

/* Whether, in every view, a step in `outer` equals a whole run through `inner`. */
static bool can_merge(const ad_view *views, size_t count, int outer, int inner)
{
    for (size_t k = 0; k < count; k++) {
        const ad_view_spec *spec = &views[k].spec;
        if (spec->strides[outer] != spec->strides[inner] * spec->extents[inner])
            return false;
    }
    return true;
}

/* Fills in the box, from the outermost dimension to the innermost. origins[b] becomes the innermost
 * of the views' dimensions that were merged into dimension b of the box. */
static void plan_box(ad_walk *walk, const ad_view *views, int axis, int *origins)
{
    const ad_view_spec *first = &views[0].spec;
    int order[AD_MAX_RANK];
    ad_spec_order(first, order);
    walk->rank = 0;
    walk->axis = AD_NO_AXIS;
    for (int r = first->rank; r-- > 0;) {
        const int d = order[r];
        if (d != axis && first->extents[d] == 1)
            continue;
        if (walk->rank && d != axis && origins[walk->rank - 1] != axis &&
            can_merge(views, walk->count, origins[walk->rank - 1], d))
            walk->box[walk->rank - 1].end *= first->extents[d];
        else
            walk->box[walk->rank++] = (ad_range){0, first->extents[d]};
        origins[walk->rank - 1] = d;
        if (d == axis)
            walk->axis = (int)walk->rank - 1;
    }
}

void ad_walk_plan(ad_walk *walk, const ad_view *views, size_t count, int axis)
{
    int origins[AD_MAX_RANK] = {0};
    walk->count = count;
    plan_box(walk, views, axis, origins);
    for (size_t k = 0; k < count; k++) {
        const ad_view_spec *whole = &views[k].spec;
        ad_view_spec *spec = &walk->views[k].spec;
        walk->views[k] = views[k];
        walk->indexed[k] = 0;
        spec->rank = 0;
        memset(spec->extents, 0, sizeof spec->extents);
        memset(spec->strides, 0, sizeof spec->strides);
        for (size_t b = 0; b < walk->rank; b++) {
            const int d = origins[b];
            if (d != axis && whole->strides[d] == 0 && walk->box[b].end > 0)
                continue;
            walk->indexed[k] |= 1U << b;
            spec->extents[spec->rank] = d == axis ? whole->extents[d] : walk->box[b].end;
            spec->strides[spec->rank++] = whole->strides[d];
        }
        ad_spec_update_layout(spec);
    }
}

/* Drops from the loop's index the dimensions in which view k is broadcast. */
static ad_walk_index index_in_view(const ad_walk *walk, size_t k, const ad_real *index)
{
    ad_walk_index own = {0};
    for (size_t b = 0, d = 0; b < walk->rank; b++)
        if (walk->indexed[k] >> b & 1)
            own.at[d++] = index[b];
    return own;
}

ad_real ad_walk_load(ad_walk *walk, size_t k, const ad_real *index)
{
    ad_view *view = &walk->views[k];
    return ad_load_at(view, index_in_view(walk, k, index).at, (size_t)view->spec.rank);
}

void ad_walk_store(ad_walk *walk, size_t k, const ad_real *index, ad_real value)
{
    ad_view *view = &walk->views[k];
    ad_store_at(view, index_in_view(walk, k, index).at, (size_t)view->spec.rank, value);
}

void ad_walk_add(ad_walk *walk, size_t k, const ad_real *index, ad_real value)
{
    ad_view *view = &walk->views[k];
    ad_store_add_at(view, index_in_view(walk, k, index).at, (size_t)view->spec.rank, value);
}

ad_walk_index ad_walk_moved(const ad_walk *walk, const ad_real *index, ad_real position)
{
    ad_walk_index moved = {0};
    memcpy(moved.at, index, walk->rank * sizeof *index);
    moved.at[walk->axis] = position;
    return moved;
}

ad_view ad_view_repeated(const ad_view *view, int axis, int64_t extent)
{
    ad_view repeated = *view;
    ad_view_spec *spec = &repeated.spec;
    for (int d = spec->rank++; d > axis; d--) {
        spec->extents[d] = spec->extents[d - 1];
        spec->strides[d] = spec->strides[d - 1];
    }
    spec->extents[axis] = extent;
    spec->strides[axis] = 0;
    ad_spec_update_layout(spec);
    return repeated;
}

ad_view ad_view_first_slice(const ad_view *view, int axis)
{
    ad_view slice = *view;
    ad_view_spec *spec = &slice.spec;
    spec->rank--;
    for (int d = axis; d < spec->rank; d++) {
        spec->extents[d] = spec->extents[d + 1];
        spec->strides[d] = spec->strides[d + 1];
    }
    spec->extents[spec->rank] = spec->strides[spec->rank] = 0;
    ad_spec_update_layout(spec);
    return slice;
}
