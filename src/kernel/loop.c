/* One loop, from its body to its node. */
#include "kernel/loop.h"

#include "base/fpu.h"
#include "kernel/reverse/node.h"
#include "kernel/reverse/steep.h"
#include "kernel/run/footprint.h"
#include "kernel/trace/closure.h"
#include "kernel/trace/tangents.h"
#include "tape/tangent/table.h"
#include "view/state/copy.h"
#include "view/state/track.h"

#include <string.h>

typedef struct ad_loop_request {
    const ad_loop *loop;
    ad_trace trace;
    ad_box box;
    bool recorded;
    bool needs_derivatives; /* it is recorded, now or when its checkpointed step is repeated */
} ad_loop_request;

/* A view of counts with the extents of another, and no memory yet. */
static ad_view counts_for(const ad_view *view, ad_buffer *buffer)
{
    ad_view counts = {{.rank = view->spec.rank, .space = view->spec.space}, buffer, 0};
    for (int64_t d = view->spec.rank, stride = 1; d-- > 0; stride *= view->spec.extents[d]) {
        counts.spec.extents[d] = view->spec.extents[d];
        counts.spec.strides[d] = stride;
    }
    return counts;
}

/* The trace's views, and room for one more. */
static ad_view *ad_trace_views_with_room(const ad_trace *trace)
{
    ad_view *slots = ad_array_new(trace->views.count + 1, sizeof *slots);
    return slots ? memcpy(slots, trace->views.items, trace->views.count * sizeof *slots) : NULL;
}

static ad_status ad_duplicate_check_plan(ad_cached_loop *loop, const ad_trace *trace, uint32_t v)
{
    const size_t n = loop->view_count;
    AD_SCOPED_BODY duplicate_check = {0};
    AD_TRY(ad_body_count_assignments(&loop->body, v, (uint32_t)n, &duplicate_check));
    AD_SCOPED ad_view *slots = ad_trace_views_with_room(trace);
    if (!slots)
        return ad_fail_memory();
    ad_buffer none = {0};
    slots[n] = counts_for(&slots[v], &none);
    return ad_schedule_body(&duplicate_check, slots, n + 1, NULL, &loop->uses[v].duplicate_check);
}

static bool is_loaded(const ad_body *body, const ad_view *views, const ad_buffer *buffer)
{
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_body_port port = ad_body_port_of(body, &body->function.code.items[i]);
        if (port.kind == AD_PORT_ELEMENT &&
            views[body->accesses.items[port.which].slot].buffer == buffer)
            return true;
    }
    return false;
}

static ad_status ad_loop_prepare(ad_cached_loop *loop, const void *context)
{
    const ad_loop_request *r = context;
    const ad_view *views = r->trace.views.items;
    const ad_loop *closure = r->loop->closure;
    if (closure)
        AD_TRY(ad_closure_check(closure, closure == r->loop ? &r->trace : NULL));
    AD_TRY(ad_body_analyse(&r->trace, &r->box, &loop->body));
    AD_TRY(ad_body_check_races(&loop->body, views));
    for (size_t i = 0; i < loop->body.function.code.count; i++) {
        const ad_instr *store = &loop->body.function.code.items[i];
        const ad_body_port port = ad_body_port_of(&loop->body, store);
        if (store->kind != AD_STORE || !ad_body_port_is_access(port))
            continue;
        const uint32_t v = loop->body.accesses.items[port.which].slot;
        loop->uses[v].written = true;
        loop->uses[v].replaced |= ad_body_replaces(&loop->body, store, views) &&
                                  !is_loaded(&loop->body, views, views[v].buffer);
        if (port.kind == AD_PORT_ASSIGN && store->args[AD_ROW] &&
            !loop->uses[v].duplicate_check.launches.count)
            AD_TRY(ad_duplicate_check_plan(loop, &r->trace, v));
    }
    AD_TRY(ad_footprint_find_reads(loop, views));
    loop->passive_store = -1;
    AD_SCOPED_BODY counting = {0};
    if (r->needs_derivatives)
        AD_TRY(ad_loop_find_branch_points(loop, &r->trace, &counting));
    if (r->recorded)
        AD_TRY(ad_loop_find_reverse_uses(loop, &r->trace));
    return ad_schedule_body(loop->counts_branch_points ? &counting : &loop->body, views,
                            loop->view_count, NULL, &loop->plan);
}

static void load_count(const ad_real *index, ad_real *terms, void *counts)
{
    terms[0] = ad_load_at(counts, index, 1);
}

static ad_status ad_duplicate_check_run(const ad_launch_plan *duplicate_check,
                                        const ad_trace *trace, size_t v, int threads)
{
    AD_PAUSE_RECORDING;
    const size_t n = trace->views.count;
    AD_SCOPED ad_view *slots = ad_trace_views_with_room(trace);
    if (!slots)
        return ad_fail_memory();
    const int64_t size = ad_view_size(&slots[v]);
    AD_SCOPED_VIEW counts;
    AD_TRY(ad_view_temporary(&(ad_view_spec){AD_SHAPE(size), .space = duplicate_check->space},
                             &counts));
    AD_TRY(ad_zero_values(&counts));
    slots[n] = counts_for(&slots[v], counts.buffer);
    AD_TRY(ad_launch_plan_run(duplicate_check, slots, trace->numbers.items, threads, NULL, 0));
    ad_real most;
    AD_TRY(ad_loop_run(&(ad_loop){&(ad_range){0, size}, 1, load_count, &counts,
                                  &(ad_op){AD_OP_FMAX}, 1, .threads = threads},
                       &most));
    if (most.value_ > 1)
        return ad_fail(
            AD_ERROR_ARGUMENT,
            "the loop is a race: one element of a view, %s, is assigned %.0f times; make "
            "the indices differ, or use ad_store_add without loading the element",
            ad_view_to_text(&slots[v]).text, most.value_);
    return AD_OK;
}

static bool uses_active_values(const ad_trace *trace)
{
    bool active = trace->captures.count > 0;
    for (size_t v = 0; v < trace->views.count; v++)
        active |= trace->views.items[v].spec.adjoint;
    return active;
}

static ad_status compute(const ad_cached_loop *cached, const ad_trace *trace, const ad_loop *loop,
                         ad_real *results, bool *at_branch_point)
{
    const ad_view *views = trace->views.items;
    for (size_t v = 0; v < cached->view_count; v++)
        if (cached->uses[v].duplicate_check.launches.count)
            AD_TRY(
                ad_duplicate_check_run(&cached->uses[v].duplicate_check, trace, v, loop->threads));
    for (size_t v = 0; v < cached->view_count; v++)
        if (cached->uses[v].written)
            AD_TRY(
                (cached->uses[v].replaced ? ad_view_will_replace : ad_view_will_write)(&views[v]));
    double totals[AD_MAX_TERMS + 1];
    AD_TRY(ad_launch_plan_run(&cached->plan, views, trace->numbers.items, loop->threads, totals,
                              trace->terms + cached->counts_branch_points));
    *at_branch_point = cached->counts_branch_points && totals[trace->terms] != 0;
    ad_loops_at_branch_points += *at_branch_point;
    ad_footprint_track_writes(cached, views);
    if (trace->terms && cached->view_count)
        ad_track_scalar_results();
    for (size_t k = 0; k < trace->terms; k++)
        results[k] = ad_result_without_node(totals[k], uses_active_values(trace));
    return AD_OK;
}

static ad_status run_and_record(ad_cached_loop *cached, const ad_trace *trace, const ad_loop *loop,
                                ad_real *results)
{
    AD_TRY(ad_footprint_track_access(cached, trace, loop->threads));
    ad_loop_node *node;
    bool at_branch_point = false;
    ad_status status = ad_loop_node_new(cached, trace, loop->threads, &node);
    if (status == AD_OK)
        status = compute(cached, trace, loop, results, &at_branch_point);
    if (status == AD_OK && node)
        return ad_loop_node_record(node, trace, at_branch_point, results);
    ad_loop_node_free(node);
    return status;
}

static void free_request(ad_loop_request *r)
{
    ad_trace_free(&r->trace);
}

/* A body fails on a worker thread if it uses the recording thread's active values. */
static ad_status trace_body(const ad_loop *loop, ad_trace *trace)
{
    const ad_status status =
        ad_trace_body(loop->rank, loop->body, loop->user, loop->reductions, loop->count, trace);
    for (size_t v = 0; status == AD_ERROR_STALE && v < trace->views.count; v++)
        ad_track_failed_write(&trace->views.items[v]);
    return status;
}

ad_status ad_loop_run(const ad_loop *loop, ad_real *results)
{
    AD_HOLD_TRAPS;
    __attribute__((cleanup(free_request)))
    ad_loop_request r = {.loop = loop, .recorded = ad_recording_is_open()};
    r.needs_derivatives = r.recorded || ad_record_makes_unrecorded_ids();
    const ad_trace *trace = &r.trace;
    for (size_t d = 0; d < AD_MAX_RANK; d++)
        r.box.along[d] = d < loop->rank ? loop->box[d] : (ad_range){0, 1};
    if (r.recorded)
        AD_TRY(ad_record_check());
    AD_TRY(trace_body(loop, &r.trace));
    if (trace->has_derivatives)
        AD_TRY(ad_tangents_begin());
    for (size_t v = 0; v < trace->views.count; v++)
        AD_TRY(ad_track_use(&trace->views.items[v]));
    for (size_t k = 0; k < loop->count; k++)
        results[k] = ad_const(ad_reduction_start(loop->reductions[k]));
    if (!ad_box_size(&r.box))
        return AD_OK;

    /* Each type of closure misses the cache once, and is checked then. */
    ad_loop_key key = {r.recorded + r.needs_derivatives, (uintptr_t)loop->closure_type};
    key = ad_loop_key_add(key, &r.box, sizeof r.box);
    key = ad_loop_key_add(key, trace->ops.items, trace->ops.count * sizeof(ad_traced_op));
    AD_TRY(ad_loop_key_add_views(&key, trace->views.items, trace->views.count));
    for (size_t v = 0; v < trace->views.count; v++)
        if (ad_view_is_steep(&trace->views.items[v]))
            key = ad_loop_key_add(key, &v, sizeof v);
    AD_SCOPED_LOOP *cached;
    AD_TRY(ad_cached_loop_get(key, trace->views.count, ad_loop_prepare, &r, &cached));
    if (cached->passive_store >= 0)
        AD_TRY(ad_track_check_active_store(&trace->views.items[cached->passive_store], "a store"));
    ad_real terms[AD_MAX_TERMS];
    AD_TRY(run_and_record(cached, trace, loop, terms));
    if (trace->with_tangents)
        AD_TRY(ad_trace_result_tangents(trace, terms, loop->count));
    for (size_t k = 0; k < loop->count; k++)
        results[k] = terms[k];
    return AD_OK;
}
