/* Records a parallel loop as one node, and runs its reverse (adjoint.h) when a sweep reaches it.
 *
 * The reverse depends on which outputs have seeds and which adjoints are still zero, so it is made
 * during the sweep, and cached under a key that includes those facts.
 *
 * A *slot* is a view's position among a loop's views. If the loop has n views, its reverse has 2n:
 * slot v holds the values of view v, and slot n + v its adjoint. The *numbers* are the scalar
 * arguments of a launch. */
#include "kernel/reverse/node.h"

#include "kernel/reverse/adjoint.h"
#include "kernel/reverse/pending.h"
#include "kernel/reverse/steep.h"
#include "kernel/run/footprint.h"
#include "tape/singular.h"
#include "view/state/track.h"

#include <string.h>

struct ad_loop_node {
    ad_cached_loop *loop;
    size_t number_count, bytes; /* `bytes` is the size of this allocation */
    int threads;
    bool steep;                     /* it wrote a steep view; see steep.h */
    ad_view *views;                 /* by slot; they are held */
    ad_saved_values **saved_values; /* by slot; NULL if the reverse does not read it */
    double *numbers;                /* the loop's, and then room for the results' seeds */
    ad_pending_launch *pending;     /* in a sweep, what the previous pullback left to be run */
};

void ad_loop_node_free(void *data)
{
    ad_loop_node *node = data;
    for (size_t v = 0; node && v < node->loop->view_count; v++) {
        ad_saved_values_free(node->saved_values[v]);
        ad_view_drop(&node->views[v]);
    }
    if (node)
        ad_cached_loop_release(&node->loop);
    free(node);
}

static ad_status save_box(const ad_view *view, const ad_box *saved_box, ad_saved_values **saved)
{
    const ad_view window = ad_footprint_window(view, saved_box);
    return ad_saved_values_new(&window, false, saved);
}

ad_status ad_loop_node_new(ad_cached_loop *loop, const ad_trace *trace, int threads,
                           ad_loop_node **result)
{
    const size_t n = loop->view_count, m = trace->numbers.count;
    /* The loop needs a node if it writes a view with an adjoint, or if its reductions may pass
     * derivatives to a view or to the active scalars that it captures. A loop with such scalars
     * that writes any view needs one too, even if no derivative passes. Otherwise ad_compile would
     * take what is loaded from that view for a constant. */
    bool matters = false;
    for (size_t v = 0; v < n; v++)
        matters |= (loop->uses[v].written &&
                    (trace->views.items[v].buffer->adjoint || trace->captures.count)) ||
                   (loop->uses[v].receives && loop->body.results);
    *result = NULL;
    if (!ad_recording_is_open() || !(matters || (loop->body.results && trace->captures.count)))
        return AD_OK;
    const size_t bytes = sizeof **result + n * (sizeof(ad_view) + sizeof(ad_saved_values *)) +
                         (m + loop->body.results) * sizeof(double);
    ad_loop_node *node = calloc(1, bytes);
    if (!node)
        return ad_fail_memory();
    ad_cache_retain(&loop->entry);
    *result = node;
    *node = (ad_loop_node){.loop = loop,
                           .number_count = m,
                           .bytes = bytes,
                           .threads = threads,
                           .views = (ad_view *)(node + 1)};
    node->saved_values = (ad_saved_values **)(node->views + n);
    node->numbers = (double *)(node->saved_values + n);
    if (m)
        memcpy(node->numbers, trace->numbers.items, m * sizeof(double));
    for (size_t v = 0; v < n; v++) {
        node->views[v] = ad_view_hold(&trace->views.items[v]);
        if (loop->uses[v].saved)
            AD_TRY(save_box(&node->views[v], &loop->uses[v].saved_box, &node->saved_values[v]));
    }
    return AD_OK;
}

/* The arguments of one run of a node's reverse. */
typedef struct reversal {
    const ad_loop_node *node;
    ad_view *slots; /* the n views' saved values, and then their adjoints */
    bool *seeded;   /* by view: the loop wrote it, and its adjoint may be nonzero */
    bool *fresh;    /* by slot: an adjoint that counts as zero, and is not initialised */
} reversal;

/* Makes the cache's entry for a reverse. */
static ad_status write_reverse(ad_cached_loop *reverse, const void *context)
{
    const reversal *r = context;
    const size_t n = reverse->view_count;
    AD_SCOPED bool *cleared = ad_array_new(n, sizeof *cleared);
    if (!cleared)
        return ad_fail_memory();
    AD_SCOPED_BODY body = {0};
    AD_TRY(ad_body_reverse(&r->node->loop->body, r->node->views, n, r->node->number_count,
                           r->seeded, r->node->steep, cleared, &body));
    for (size_t v = 0; v < n; v++)
        reverse->uses[v].replaced = cleared[v];
    return ad_schedule_body(&body, r->slots, 2 * n, r->fresh, &reverse->plan);
}

/* Fills in the slots of view v and of its adjoint. Only the box of elements that the reverse reads
 * was saved. It is given the extents and origin of the whole view, so that the body's indices still
 * apply, which is safe since the reverse reads nothing outside it. */
static ad_status fill_slots(const reversal *r, size_t v)
{
    const ad_view *view = &r->node->views[v];
    const ad_view_use *use = &r->node->loop->uses[v];
    const size_t n = r->node->loop->view_count;
    r->slots[v] = r->slots[n + v] = *view;
    if (use->saved) {
        AD_TRY(ad_saved_values_get(r->node->saved_values[v], &r->slots[v]));
        for (int d = 0; d < view->spec.rank; d++) {
            r->slots[v].offset -= use->saved_box.along[d].begin * r->slots[v].spec.strides[d];
            r->slots[v].spec.extents[d] = view->spec.extents[d];
        }
    }
    if (r->seeded[v])
        return ad_adjoint_open(view, &r->slots[n + v]);
    return use->receives ? ad_adjoint_open_fresh(view, &r->slots[n + v], &r->fresh[n + v]) : AD_OK;
}

/* Runs the node's reverse, or leaves it in *pending, and adds to the adjoints of the scalars. */
static ad_status reverse_loop(const ad_call *call, const ad_tape *tape, double *adjoints,
                              ad_pending_launch **pending)
{
    const ad_loop_node *node = call->data;
    const ad_cached_loop *loop = node->loop;
    const ad_entry entry = ad_tape_entry(tape, call->node);
    const size_t n = loop->view_count;
    /* One allocation holds the slots, the scalars' adjoints, and the flags `seeded` and `fresh`. */
    AD_SCOPED ad_view *slots =
        malloc(2 * n * sizeof *slots + (entry.count + 1) * sizeof(double) + 3 * n);
    if (!slots)
        return ad_fail_memory();
    double *operand_adjoints = (double *)(slots + 2 * n);
    bool *flags = memset(operand_adjoints + entry.count, 0, 3 * n);
    const reversal r = {.node = node, .slots = slots, .seeded = flags, .fresh = flags + n};
    bool needed = false;
    for (size_t k = 0; k < loop->body.results; k++) {
        const double seed = adjoints[call->node + 1 + k];
        node->numbers[node->number_count + k] = seed;
        needed |= seed != 0 || signbit(seed); /* -0 is a 0 with an influence; see steep.h */
    }
    for (size_t v = 0; v < n; v++) {
        r.seeded[v] = loop->uses[v].written && !ad_adjoint_is_zero(&node->views[v]);
        needed |= r.seeded[v];
    }
    if (!needed)
        return AD_OK;

    for (size_t v = 0; v < n; v++) {
        /* fill_slots may zero the memory of an adjoint that has been cleared, so a pending launch
         * that still uses it must run first. */
        const ad_buffer *adjoint = node->views[v].buffer->adjoint;
        if (adjoint && adjoint->unwritten && ad_pending_uses(*pending, adjoint))
            AD_TRY(ad_pending_flush(pending));
        AD_TRY(fill_slots(&r, v));
    }
    ad_hash key = ad_hash_add(loop->entry.key, flags, 3 * n);
    if (node->steep)
        key = ad_hash_add(key, &node->steep, sizeof node->steep);
    AD_TRY(ad_loop_key_add_views(&key, slots, 2 * n));
    AD_SCOPED_LOOP *reverse;
    AD_TRY(ad_cached_loop_get(key, n, write_reverse, &r, &reverse));
    const ad_pending_launch launch = {.loop = reverse,
                                      .slots = slots,
                                      .numbers = node->numbers,
                                      .slot_count = 2 * n,
                                      .number_count = node->number_count + loop->body.results,
                                      .threads = node->threads};
    AD_TRY(ad_pending_submit(pending, &launch, call->successor, operand_adjoints, entry.count));
    for (size_t v = 0; v < n; v++)
        if (reverse->uses[v].replaced)
            AD_TRY(ad_adjoint_clear(&node->views[v]));
    for (size_t k = 0; k < entry.count; k++)
        adjoints[ad_entry_operand(tape, &entry, k).node] += operand_adjoints[k];
    return AD_OK;
}

/* The node's pullback. If the sweep goes straight on to another loop, what is pending is handed to
 * that. */
static ad_status pull_back(const ad_call *call, const ad_tape *tape, double *adjoints)
{
    ad_loop_node *node = call->data, *successor = call->successor;
    AD_SCOPED_PENDING *pending = node->pending;
    node->pending = NULL;
    AD_TRY(reverse_loop(call, tape, adjoints, &pending));
    if (!successor)
        return ad_pending_flush(&pending);
    successor->pending = pending;
    pending = NULL;
    return AD_OK;
}

/* Updates the steepness of each view that the loop wrote. */
static void mark_steep_views(ad_loop_node *node, bool at_branch_point)
{
    for (size_t v = 0; v < node->loop->view_count; v++) {
        const ad_view_use *use = &node->loop->uses[v];
        if (!use->written)
            continue;
        ad_view_set_steep(&node->views[v],
                          use->inherits_steep || (use->may_become_steep && at_branch_point),
                          use->replaced);
        node->steep |= ad_view_is_steep(&node->views[v]);
    }
}

ad_status ad_loop_node_record(ad_loop_node *node, const ad_trace *trace, bool at_branch_point,
                              ad_real *results)
{
    const size_t count = node->loop->body.results;
    const ad_call call = {.name = count ? "parallel_reduce" : "parallel_for",
                          .pullback = pull_back,
                          .release = ad_loop_node_free,
                          .data = node,
                          .handles_roots = true,
                          .carries_tangents = true};
    AD_TRY(ad_record_call(call, node->bytes, trace->captures.items, trace->captures.count));
    mark_steep_views(node, at_branch_point);
    for (size_t k = 0; k < count; k++) {
        results[k] = ad_record_leaf(AD_CODE_OUTPUT, results[k].value_);
        if (node->loop->has_roots)
            ad_singular_note_output(results[k]);
    }
    return ad_record_check();
}
