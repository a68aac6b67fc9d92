#include "kernel/run/accumulate.h"

#include "view/state/track.h"

#include <adtape/branch.h>
#include <adtape/loop.h>
#include <adtape/ops.h>
#include <string.h>

enum {
    RADIX = 16
};

typedef struct fold {
    ad_view to, from;
    int dimension;
} fold;

static ad_status over_target(ad_loop_function body, fold *f)
{
    ad_range box[AD_MAX_RANK];
    for (int d = 0; d < f->to.spec.rank; d++)
        box[d] = (ad_range){0, f->to.spec.extents[d]};
    return ad_parallel_for(box, (size_t)f->to.spec.rank, body, f, NULL);
}

/* Neighbouring items read neighbouring elements, whichever dimension shrinks. */
static void shrink(const ad_real *index, void *user)
{
    fold *f = user;
    const int d = f->dimension;
    const size_t rank = (size_t)f->to.spec.rank;
    const int64_t extent = f->from.spec.extents[d], step = f->to.spec.extents[d];
    ad_real at[AD_MAX_RANK], sum = ad_load_at(&f->from, index, rank);
    memcpy(at, index, rank * sizeof *at);
    for (int64_t offset = step; offset < extent; offset += step) {
        at[d] = ad_add(index[d], offset);
        sum = ad_add(sum, ad_select(ad_lt(at[d], extent), ad_load_at(&f->from, at, rank), 0));
    }
    ad_store_at(&f->to, index, rank, sum);
}

static void add(const ad_real *index, void *user)
{
    fold *f = user;
    const size_t rank = (size_t)f->to.spec.rank;
    ad_store_add_at(&f->to, index, rank, ad_load_at(&f->from, index, rank));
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
            AD_TRY(over_target(shrink, &(fold){rest, longer, d}));
        }
    }
    return over_target(add, &(fold){to, rest, 0});
}

ad_status ad_view_add_to_first(const ad_view *target, double value)
{
    AD_PAUSE_RECORDING;
    ad_view first = *target;
    first.spec.rank = 0;
    return ad_store_add_at(&first, NULL, 0, ad_const(value));
}
