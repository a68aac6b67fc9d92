/* Writes and runs the loop that lists the offsets of indirect loads, and reports them in runs of
 * adjacent elements. See indirect_loads.h. */
#include "kernel/run/indirect_loads.h"

#include "ir/integers.h"
#include "kernel/body_copy.h"
#include "view/state/track.h"

/* Estimated costs, in elements that a scan of the whole view compares in the same time. */
enum {
    LAUNCH_COST = 4096, /* of running the listing loop at all */
    ENTRY_COST = 16,    /* of one entry of the list */
    RUN_COST = 256      /* of reporting one run of adjacent elements, whatever its length */
};

static bool loads_indirectly(const ad_body *body, const ad_instr *instr, uint32_t slot)
{
    const ad_access *access = ad_body_access_of(body, instr);
    return instr->kind == AD_LOAD && access && access->indirect && access->slot == slot;
}

/* Writes the offset that an indirect load reads, or -1 where it is skipped. */
static ad_ref offset_of(ad_body_copy *copy, const ad_instr *instr, const ad_view_spec *spec)
{
    ad_builder *builder = &copy->builder;
    ad_ref strides[AD_MAX_RANK];
    for (int v = 0; v < spec->rank; v++) {
        const ad_body_port stride = {
            .kind = AD_PORT_LITERAL, .value = (double)spec->strides[v], .integer = true};
        strides[v] = ad_body_load(copy->target, builder, stride, 0, 0);
    }
    const ad_ref row =
        ad_body_emit_row(copy->body, instr->args[AD_ROW], copy->names, strides, builder);
    const ad_ref offset = ad_emit_to_real(builder, row);
    return ad_emit_op(builder, AD_OP_SELECT, copy->names[instr->args[AD_SKIP]],
                      ad_emit_constant(builder, -1), offset);
}

/* Writes a body that stores the offsets of this one's indirect loads from `slot`, which holds
 * `view`. For each such load, slot `list` gets one entry for each item, in row-major order. */
static ad_status write_listing_body(const ad_body *body, uint32_t slot, const ad_view *view,
                                    uint32_t list, ad_body *listing)
{
    AD_SCOPED_BODY_COPY copy;
    const ad_ir *function = &body->function;
    AD_TRY(ad_body_copy_begin(&copy, body, function, listing));
    copy.keeps_checks = true;
    ad_access entry = {.slot = list, .certain = true, .domain = body->box};
    int64_t items = 1;
    for (int k = AD_MAX_RANK; k-- > 0;) {
        const ad_range range = body->box.along[k];
        entry.index[0].coefficients[k] = range.end - range.begin > 1 ? items : 0;
        entry.index[0].constant -= entry.index[0].coefficients[k] * range.begin;
        items *= range.end - range.begin;
    }
    for (ad_ref i = 1; i < function->code.count; i++)
        ad_body_copy_value(&copy, &function->code.items[i], &copy.names[i]);
    for (ad_ref i = 1; i < function->code.count; i++) {
        if (!loads_indirectly(body, &function->code.items[i], slot))
            continue;
        const ad_body_port store = {.kind = AD_PORT_ASSIGN,
                                    .which = ad_body_add_access(listing, &copy.builder, entry)};
        const ad_ref offset = offset_of(&copy, &function->code.items[i], &view->spec);
        ad_body_store(listing, &copy.builder, store, offset, 0, 0);
        entry.index[0].constant += items;
    }
    return ad_builder_finish(&copy.builder, "list_indirect_loads", &listing->function);
}

typedef struct listing_request {
    const ad_cached_loop *loop;
    const ad_view *slots; /* the loop's views, and then the list */
    uint32_t v;
} listing_request;

static ad_status write_listing(ad_cached_loop *cached, const void *context)
{
    const listing_request *l = context;
    const size_t n = l->loop->view_count;
    AD_SCOPED_BODY body = {0};
    AD_TRY(write_listing_body(&l->loop->body, l->v, &l->slots[l->v], (uint32_t)n, &body));
    return ad_schedule_body(&body, l->slots, n + 1, NULL, &cached->plan);
}

/* Runs the listing loop, which is cached under a key that extends the loop's own. */
static ad_status fill(const ad_cached_loop *loop, const ad_trace *trace, uint32_t v,
                      const ad_view *list)
{
    AD_SCOPED ad_view *slots = ad_trace_views_with_room(trace);
    if (!slots)
        return ad_fail_memory();
    slots[loop->view_count] = *list;
    AD_SCOPED_LOOP *cached;
    AD_TRY(ad_cached_loop_get(ad_hash_add(loop->entry.key, &v, sizeof v), 0, write_listing,
                              &(listing_request){.loop = loop, .slots = slots, .v = v}, &cached));
    return ad_launch_plan_run(&cached->plan, slots, trace->numbers.items, 1, NULL, 0);
}

/* Returns the end of the run of adjacent offsets that begins at position `first` of the list. */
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
    if (budget <= 0 || view->spec.space != AD_HOST || view->spec.stable ||
        loop->uses[v].loads_in_regions)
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
    *listed = runs <= budget / RUN_COST;
    if (!*listed)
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
