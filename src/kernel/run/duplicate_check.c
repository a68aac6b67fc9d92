/* Writes and runs the loop that counts indirect assignments. See duplicate_check.h. */
#include "kernel/run/duplicate_check.h"

#include "kernel/body_copy.h"
#include "kernel/loop.h"
#include "view/state/copy.h"
#include "view/state/track.h"

/* Returns the position of the load of an access in the body's code, or 0 if it has none. */
static ad_ref load_of(const ad_body *body, const ad_ir *function, uint32_t access)
{
    for (ad_ref i = 0; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        if (instr->kind == AD_LOAD && instr->port < body->ports.count &&
            body->ports.items[instr->port].kind == AD_PORT_ELEMENT &&
            body->ports.items[instr->port].which == access)
            return i;
    }
    return 0;
}

/* Writes a body that adds 1 to slot `counts` wherever this one assigns indirectly to `slot`. */
static ad_status write_counting_body(const ad_body *body, uint32_t slot, uint32_t counts,
                                     ad_body *counting)
{
    AD_SCOPED_BODY_COPY copy;
    const ad_ir *function = &body->function;
    AD_TRY(ad_body_copy_begin(&copy, body, function, counting));
    copy.keeps_checks = true;
    for (ad_ref i = 1; i < function->code.count; i++) {
        const ad_instr *instr = &function->code.items[i];
        const ad_body_port port = ad_body_port_of(body, instr);
        ad_body_copy_value(&copy, instr, &copy.names[i]);
        if (port.kind != AD_PORT_ASSIGN || !body->accesses.items[port.which].indirect ||
            body->accesses.items[port.which].slot != slot)
            continue;
        /* If the element is also loaded, count every item that loads it: one that only reads would
         * race with one that writes. */
        const ad_ref read = load_of(body, function, port.which);
        if (read && port.integer)
            /* analyse/integers.c split the store, and its other half has counted the item */
            continue;
        ad_body_store(counting, &copy.builder,
                      ad_body_copy_access(&copy, AD_PORT_ADD, port.which, counts),
                      ad_emit_constant(&copy.builder, 1), copy.names[instr->args[AD_ROW]],
                      copy.names[function->code.items[read ? read : i].args[AD_SKIP]]);
    }
    return ad_builder_finish(&copy.builder, "duplicate_check", &counting->function);
}

/* Returns a dense view of doubles in the buffer, with the extents of the given view. */
static ad_view counts_for(const ad_view *view, ad_buffer *buffer)
{
    ad_view counts = {.spec = {.rank = view->spec.rank, .space = view->spec.space},
                      .buffer = buffer};
    for (int64_t d = view->spec.rank, stride = 1; d-- > 0; stride *= view->spec.extents[d]) {
        counts.spec.extents[d] = view->spec.extents[d];
        counts.spec.strides[d] = stride;
    }
    return counts;
}

ad_status ad_duplicate_check_plan(ad_cached_loop *loop, const ad_trace *trace, uint32_t v)
{
    const size_t n = loop->view_count;
    AD_SCOPED_BODY duplicate_check = {0};
    AD_TRY(write_counting_body(&loop->body, v, (uint32_t)n, &duplicate_check));
    AD_SCOPED ad_view *slots = ad_trace_views_with_room(trace);
    if (!slots)
        return ad_fail_memory();
    ad_buffer none = {0};
    slots[n] = counts_for(&slots[v], &none);
    loop->uses[v].checks_duplicates = true;
    return ad_schedule_body(&duplicate_check, slots, n + 1, NULL, &loop->uses[v].duplicate_check);
}

static void load_count(const ad_real *index, ad_real *terms, void *counts)
{
    terms[0] = ad_load_at(counts, index, 1);
}

ad_status ad_duplicate_check_run(const ad_launch_plan *duplicate_check, const ad_trace *trace,
                                 size_t v, int threads)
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
    const ad_loop maximum = {.box = &(ad_range){0, size},
                             .rank = 1,
                             .body = load_count,
                             .user = &counts,
                             .reductions = &(ad_op){AD_OP_FMAX},
                             .count = 1,
                             .threads = threads};
    AD_TRY(ad_loop_run(&maximum, &most));
    if (most.value_ > 1)
        return ad_fail(
            AD_ERROR_ARGUMENT,
            "the loop is a race: one element of a view, %s, is assigned %.0f times; make "
            "the indices differ between all items and turns, or use ad_store_add without loading "
            "the element",
            ad_view_to_text(&slots[v]).text, most.value_);
    return AD_OK;
}
