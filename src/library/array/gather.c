/* ad_view_gather, ad_view_scatter and ad_view_scatter_add. Each is one parallel loop with an
 * indirect access, so the loop checks the indices and provides the derivatives. */
#include "library/array/operands.h"
#include "library/array/walk.h"
#include "tape/tape.h"
#include "view/state/track.h"

#include <adtape/array.h>

/* Positions among the views of the walk (walk.h). */
enum {
    DIRECT,  /* has an element for each index */
    INDEXED, /* the indices point into it */
    INDICES
};

/* Returns the loop's index, with the position along the axis loaded from the indices. */
static ad_walk_index indexed_element(ad_walk *walk, const ad_real *index)
{
    return ad_walk_moved(walk, index, ad_walk_load(walk, INDICES, index));
}

static void gather_item(const ad_real *index, void *walk)
{
    ad_walk_store(walk, DIRECT, index,
                  ad_walk_load(walk, INDEXED, indexed_element(walk, index).at));
}

static void scatter_item(const ad_real *index, void *walk)
{
    const ad_real value = ad_walk_load(walk, DIRECT, index);
    ad_walk_store(walk, INDEXED, indexed_element(walk, index).at, value);
}

static void scatter_add_item(const ad_real *index, void *walk)
{
    const ad_real value = ad_walk_load(walk, DIRECT, index);
    ad_walk_add(walk, INDEXED, indexed_element(walk, index).at, value);
}

static ad_status check_indices(const char *caller, const ad_view *indices, const ad_view *direct,
                               int axis)
{
    AD_TRY(ad_check_same_space(caller, indices, direct));
    const ad_view_spec *spec = &indices->spec;
    if (spec->type != AD_INT32 && spec->type != AD_INT64)
        return ad_fail(AD_ERROR_SHAPE, "%s: the indices are %s; give them as AD_INT32 or AD_INT64",
                       caller, ad_view_to_text(indices).text);
    if (spec->rank == 1 ? spec->extents[0] == direct->spec.extents[axis]
                        : ad_check_alike(caller, indices, direct, AD_NO_AXIS) == AD_OK)
        return AD_OK;
    return ad_fail(AD_ERROR_SHAPE,
                   "%s: the indices, %s, do not go with %s; give one for each element, or for each "
                   "position along axis %d",
                   caller, ad_view_to_text(indices).text, ad_view_to_text(direct).text, axis);
}

/* Broadcasts a vector of indices along all other dimensions, so that each element has one. */
static ad_view broadcast_indices(const ad_view *indices, const ad_view_spec *direct, int axis)
{
    ad_view each = *indices;
    for (int d = 0; each.spec.rank < direct->rank; d++)
        if (d != axis)
            each = ad_view_repeated(&each, d, direct->extents[d]);
    return each;
}

/* Makes a small gather from a large view cheap. Before a loop loads at indices from data, the
 * recording compares the whole view with its fingerprints, to detect external writes
 * (view/state/external_writes.h). Where it costs less, this compares only the slices at the
 * indices, and sets `stable` in its own copy of the source's spec, so that the loop skips its own
 * comparison. */
static ad_status check_slices(ad_view *source, const ad_view *indices, int axis)
{
    enum {
        SLICE_COST = 256 /* a check's fixed cost, in elements */
    };
    const ad_view_spec *spec = &source->spec;
    const int64_t count = indices->spec.extents[0], extent = spec->extents[axis];
    if (spec->space != AD_HOST || spec->tangents || indices->spec.rank != 1 ||
        count > extent * AD_MIN(spec->strides[axis], SLICE_COST / 2) / SLICE_COST ||
        !ad_track_checks_fingerprints(source))
        return AD_OK;
    AD_TRY(ad_track_use(source));
    const void *list = ad_view_address(indices);
    ad_view slice = *source;
    slice.spec.extents[axis] = 1;
    for (int64_t k = 0; k < count; k++) {
        const int64_t place = k * indices->spec.strides[0];
        const int64_t at = indices->spec.type == AD_INT32 ? ((const int32_t *)list)[place]
                                                          : ((const int64_t *)list)[place];
        if (at < 0 || at >= extent)
            return AD_OK; /* The loop refuses it. */
        slice.offset = source->offset + at * spec->strides[axis];
        AD_TRY(ad_track_access(&slice, AD_READS, 1));
    }
    source->spec.stable = true;
    return AD_OK;
}

/* Checks the arguments, and runs `body`, which is one of the three above. */
static ad_status gather_or_scatter(const char *caller, ad_loop_function body,
                                   const ad_view *destination, const ad_view *source,
                                   const ad_view *indices, int axis, const ad_loop_options *options)
{
    const bool gathers = body == gather_item;
    AD_TRY(ad_check_destination(caller, destination));
    AD_TRY(ad_check_axis(caller, source, axis));
    AD_TRY(ad_check_alike(caller, destination, source, axis));
    AD_TRY(check_indices(caller, indices, gathers ? destination : source, axis));
    AD_SCOPED_VIEW values = {0};
    AD_SCOPED_VIEW positions = {0};
    AD_TRY(ad_view_unaliased(source, destination, &values));
    AD_TRY(ad_view_unaliased(indices, destination, &positions));
    if (gathers)
        AD_TRY(check_slices(&values, &positions, axis));
    ad_view views[3] = {
        [DIRECT] = gathers ? *destination : values, [INDEXED] = gathers ? values : *destination};
    views[INDICES] = broadcast_indices(&positions, &views[DIRECT].spec, axis);
    ad_walk walk;
    ad_walk_plan(&walk, views, AD_LENGTH(views), axis);
    return ad_parallel_for(walk.box, walk.rank, body, &walk, options);
}

ad_status ad_view_gather(ad_view *destination, ad_view *source, ad_view *indices, int axis,
                         const ad_loop_options *options)
{
    return ad_tape_keep_error(
        gather_or_scatter(__func__, gather_item, destination, source, indices, axis, options));
}

ad_status ad_view_scatter(ad_view *destination, ad_view *source, ad_view *indices, int axis,
                          const ad_loop_options *options)
{
    return ad_tape_keep_error(
        gather_or_scatter(__func__, scatter_item, destination, source, indices, axis, options));
}

ad_status ad_view_scatter_add(ad_view *destination, ad_view *source, ad_view *indices, int axis,
                              const ad_loop_options *options)
{
    return ad_tape_keep_error(
        gather_or_scatter(__func__, scatter_add_item, destination, source, indices, axis, options));
}
