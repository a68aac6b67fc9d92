/* Takes one parallel loop through its stages: traces it, finds it in the cache or prepares it, runs
 * it, and records it. This is the path of every call, so it does no analysis itself. See loop.h. */
#include "kernel/loop.h"

#include "base/fpu.h"
#include "kernel/prepare.h"
#include "kernel/reverse/node.h"
#include "kernel/reverse/steep.h"
#include "kernel/run/duplicate_check.h"
#include "kernel/run/footprint.h"
#include "kernel/trace/tangents.h"
#include "tape/tangent/table.h"
#include "view/state/track.h"

static bool uses_active_values(const ad_trace *trace)
{
    bool active = trace->captures.count > 0;
    for (size_t v = 0; v < trace->views.count; v++)
        active |= trace->views.items[v].spec.adjoint;
    return active;
}

/* Runs the loop's launches. The results are not yet nodes of the tape. */
static ad_status compute(const ad_cached_loop *cached, const ad_trace *trace, const ad_loop *loop,
                         ad_real *results, bool *at_branch_point)
{
    const ad_view *views = trace->views.items;
    for (size_t v = 0; v < cached->view_count; v++)
        if (cached->uses[v].checks_duplicates)
            AD_TRY(
                ad_duplicate_check_run(&cached->uses[v].duplicate_check, trace, v, loop->threads));
    for (size_t v = 0; v < cached->view_count; v++)
        if (cached->uses[v].written)
            AD_TRY(
                (cached->uses[v].replaced ? ad_view_will_replace : ad_view_will_write)(&views[v]));
    double totals[AD_MAX_TERMS + 1]; /* the last may be the count of reverse/branch_points.h */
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

/* The node is made before the loop runs, since it must save the values that the loop overwrites. */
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

/* Traces the body. A body that uses another thread's active values fails as stale, and a worker
 * thread (tape/worker_tags.h) has no tape to keep that error. So the error is noted on the views,
 * where the recording will find it. */
static ad_status trace_body(const ad_loop *loop, ad_trace *trace)
{
    const ad_status status =
        ad_trace_body(loop->rank, loop->body, loop->user, loop->reductions, loop->count, trace);
    for (size_t v = 0; status == AD_ERROR_STALE && v < trace->views.count; v++)
        ad_track_failed_write(&trace->views.items[v]);
    return status;
}

/* Hashes all that ad_loop_prepare depends on. The type of a closure is included, so that each type
 * misses the cache once, and is checked then. */
static ad_status make_key(const ad_loop_request *r, ad_hash *key)
{
    const ad_trace *trace = &r->trace;
    *key = (ad_hash){.high = (uintptr_t)r->loop->closure_type,
                     .low = r->recorded + r->needs_derivatives};
    *key = ad_hash_add(*key, &r->box, sizeof r->box);
    if (trace->reductions)
        *key = ad_hash_add(*key, trace->operations, trace->reductions * sizeof(ad_op));
    *key = ad_hash_add(*key, trace->ops.items, trace->ops.count * sizeof(ad_traced_op));
    AD_TRY(ad_loop_key_add_views(key, trace->views.items, trace->views.count));
    for (size_t v = 0; v < trace->views.count; v++)
        if (ad_view_is_steep(&trace->views.items[v]))
            *key = ad_hash_add(*key, &v, sizeof v);
    return AD_OK;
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

    ad_hash key;
    AD_TRY(make_key(&r, &key));
    AD_SCOPED_LOOP *cached = NULL;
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
