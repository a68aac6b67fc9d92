/* Adds views with parallel loops: see accumulate.h. A dimension that must be summed is reduced by a
 * tree, with one loop for each level: 1,000 terms shrink to 63, then 4, then 1. */
#include "kernel/run/accumulate.h"

#include "view/state/track.h"

#include <adtape/branch.h>
#include <adtape/loop.h>
#include <adtape/ops.h>
#include <string.h>

enum {
    /* The terms that one item sums, in unrolled code. More would mean fewer launches but a longer
     * body. It fixes the order of the additions, so changing it changes the last bits of
     * results. */
    RADIX = 16
};

typedef struct view_pair {
    ad_view to, from;
    int dimension; /* the one that is being summed */
} view_pair;

static ad_status over_target(ad_loop_function body, view_pair *pair)
{
    ad_range box[AD_MAX_RANK];
    for (int d = 0; d < pair->to.spec.rank; d++)
        box[d] = (ad_range){0, pair->to.spec.extents[d]};
    return ad_parallel_for(box, (size_t)pair->to.spec.rank, body, pair, NULL);
}

/* One level of the tree. Item k sums the elements k, k + step, k + 2 step and so on, so that
 * neighbouring items read neighbouring elements whichever dimension shrinks. */
static void shrink(const ad_real *index, void *user)
{
    view_pair *pair = user;
    const int d = pair->dimension;
    const size_t rank = (size_t)pair->to.spec.rank;
    const int64_t extent = pair->from.spec.extents[d], step = pair->to.spec.extents[d];
    ad_real at[AD_MAX_RANK], sum = ad_load_at(&pair->from, index, rank);
    memcpy(at, index, rank * sizeof *at);
    for (int64_t offset = step; offset < extent; offset += step) {
        at[d] = ad_add(index[d], offset);
        sum = ad_add(sum, ad_select(ad_lt(at[d], extent), ad_load_at(&pair->from, at, rank), 0));
    }
    ad_store_at(&pair->to, index, rank, sum);
}

static void add(const ad_real *index, void *user)
{
    view_pair *pair = user;
    const size_t rank = (size_t)pair->to.spec.rank;
    ad_store_add_at(&pair->to, index, rank, ad_load_at(&pair->from, index, rank));
}

ad_status ad_view_accumulate(const ad_view *target, const ad_view *source)
{
    AD_PAUSE_RECORDING;
    AD_SCOPED_VIEW rest = ad_view_hold(source);
    ad_view to = *target;
    for (int d = 0; d < to.spec.rank; d++) {
        while (!to.spec.strides[d] && to.spec.extents[d] > 1) {
            to.spec.extents[d] = (to.spec.extents[d] + RADIX - 1) / RADIX;
            ad_view_spec shape = {.rank = to.spec.rank, .space = to.spec.space};
            memcpy(shape.extents, to.spec.extents, sizeof shape.extents);
            AD_SCOPED_VIEW longer = rest;
            AD_TRY(ad_view_temporary(&shape, &rest));
            AD_TRY(over_target(shrink, &(view_pair){.to = rest, .from = longer, .dimension = d}));
        }
    }
    return over_target(add, &(view_pair){.to = to, .from = rest});
}

ad_status ad_view_add_to_first(const ad_view *target, double value)
{
    AD_PAUSE_RECORDING;
    ad_view first = *target;
    first.spec.rank = 0;
    return ad_store_add_at(&first, NULL, 0, ad_const(value));
}
