#include "kernel/run/indirect_loads.h"

#include "view/state/track.h"

#include <string.h>

/* Costs, as the number of elements that a scan checks in the same time. */
enum {
    LAUNCH_COST = 4096,
    ENTRY_COST = 16,
    RUN_COST = 256 /* of checking adjacent elements, besides their number */
};

typedef struct listing {
    const ad_cached_loop *loop;
    const ad_view *slots; /* the loop's views, and then the list */
    uint32_t v;
} listing;

static ad_status write_listing(ad_cached_loop *cached, const void *context)
{
    const listing *l = context;
    const size_t n = l->loop->view_count;
    AD_SCOPED_BODY body = {0};
    AD_TRY(ad_body_list_indirect_loads(&l->loop->body, l->v, &l->slots[l->v], (uint32_t)n, &body));
    return ad_schedule_body(&body, l->slots, n + 1, NULL, &cached->plan);
}

static ad_status fill(const ad_cached_loop *loop, const ad_trace *trace, uint32_t v,
                      const ad_view *list)
{
    const size_t n = loop->view_count;
    AD_SCOPED ad_view *slots = ad_array_new(n + 1, sizeof *slots);
    if (!slots)
        return ad_fail_memory();
    memcpy(slots, trace->views.items, n * sizeof *slots);
    slots[n] = *list;
    AD_SCOPED_LOOP *cached;
    AD_TRY(ad_cached_loop_get(ad_loop_key_add(loop->key, &v, sizeof v), 0, write_listing,
                              &(listing){loop, slots, v}, &cached));
    return ad_launch_plan_run(&cached->plan, slots, trace->numbers.items, 1, NULL, 0);
}

/* Where the run of adjacent offsets that begins at `first` ends. */
static int64_t end_of_run(const double *offsets, int64_t count, int64_t first)
{
    int64_t end = first + 1;
    while (end < count && offsets[first] >= 0 && offsets[end] == offsets[end - 1] + 1)
        end++;
    return end;
}

ad_status ad_track_indirect_loads(const ad_cached_loop *loop, const ad_trace *trace, uint32_t v,
                                  bool *listed)
{
    const ad_view *view = &trace->views.items[v];
    const ad_body *body = &loop->body;
    const int64_t budget = ad_view_size(view) - LAUNCH_COST;
    *listed = false;
    if (budget <= 0 || view->spec.space != AD_HOST || view->spec.stable)
        return AD_OK;
    const int64_t loads = loop->uses[v].indirect_loads;
    if (ad_box_size(&body->box) > budget / ENTRY_COST / loads ||
        !ad_track_checks_fingerprints(view))
        return AD_OK;

    const int64_t count = loads * ad_box_size(&body->box);
    AD_SCOPED_VIEW list;
    AD_TRY(ad_view_temporary(&(ad_view_spec){AD_SHAPE(count)}, &list));
    AD_TRY(fill(loop, trace, v, &list));
    const double *offsets = (const double *)ad_view_address(&list);
    int64_t runs = 0;
    for (int64_t k = 0; k < count; k = end_of_run(offsets, count, k))
        runs += offsets[k] >= 0;
    if (!(*listed = runs <= budget / RUN_COST))
        return AD_OK;

    ad_view run = *view;
    run.spec.rank = 1;
    run.spec.strides[0] = 1;
    for (int64_t k = 0; k < count; k += run.spec.extents[0]) {
        run.spec.extents[0] = end_of_run(offsets, count, k) - k;
        run.offset = view->offset + (int64_t)offsets[k];
        if (offsets[k] >= 0)
            AD_TRY(ad_track_access(&run, AD_READS, 1));
    }
    return AD_OK;
}
