/* Records the outermost ad_for, ad_while or ad_if on a tape that is not symbolic. It traces the
 * call on the recording's trace tape, replays the trace, and keeps it as an event (tape/events.h).
 */
#include "tape/control/control.h"
#include "tape/control/steps.h"
#include "tape/reader.h"
#include "tape/scopes.h"

#include <math.h>

/* The most records of one call's trace. It stops a runaway C loop in a body before that exhausts
 * memory. */
#define MAX_TRACE (UINT64_C(1) << 23)

/* The records that one trace may take. If the tape's cap on memory sets this, that many are too
 * many for it. */
static uint64_t room_for_trace(const ad_tape *tape)
{
    return tape->max_bytes ? AD_MIN(MAX_TRACE, tape->max_bytes / AD_RECORD_BYTES + 1) : MAX_TRACE;
}

/* Makes the tape's trace tape current, with room for one more trace. */
static ad_status open_traces(ad_tape *tape)
{
    if (!tape->traces) {
        tape->traces = ad_tape_new();
        if (!tape->traces)
            return AD_ERROR_MEMORY;
        tape->traces->captures = tape->traces->symbolic = tape->traces->is_trace = true;
        tape->traces->holder = tape;
    }
    ad_tape *traces = tape->traces;
    if (traces->begun)
        ad_tape_resume(traces);
    else
        AD_TRY(ad_tape_begin(traces));
    traces->nesting = (ad_nesting){0};
    ad_storage_cap_nodes(traces, ad_tape_length(traces) + room_for_trace(tape));
    const uint32_t label = ad_tape_open_label(tape);
    if (label != ad_tape_label_at(traces, ad_tape_length(traces)))
        ad_tape_keep_error(ad_tape_switch_label(label));
    return AD_OK;
}

/* Whether a recording, which is known by its first id, is open on this thread. */
static bool is_open(uint64_t recording)
{
    const ad_tape *tape = ad_tape_current();
    while (tape && ad_tape_cursor(tape)->first != recording)
        tape = tape->outer;
    return tape != NULL;
}

/* The failure for a trace that has filled its room. A guard shows that a C loop was waiting for a
 * value to change. */
static ad_status fail_long_trace(const ad_tape *traces, uint64_t begin, const char *name)
{
    for (uint64_t node = begin; node < ad_tape_length(traces); node++)
        if (ad_tape_entry(traces, node).code == AD_CODE_GUARD)
            return ad_fail_branch_in_body();
    return ad_fail(AD_ERROR_LIMIT,
                   "%s: one turn of the body has millions of operations; write its long C loops "
                   "with ad_for, and make large tables before the call",
                   name);
}

/* Records the node that lists the values of the state which the trace has computed. */
static ad_status record_outputs(const ad_control_call *call, const ad_tape *traces)
{
    AD_SCOPED ad_real *outputs = ad_array_new(call->count, sizeof *outputs);
    if (!outputs)
        return ad_fail_memory();
    size_t count = 0;
    for (size_t c = 0; c < call->count; c++)
        if (ad_tape_owns(traces, call->state[c].id_))
            outputs[count++] = call->state[c];
    ad_record_node(AD_CODE_LINEAR, NAN, &(ad_operands){outputs, count}, 1, NULL);
    return ad_record_check();
}

/* A body may fail the recording itself, by a guard that finds no room. */
static ad_status charge(ad_tape *tape, size_t bytes)
{
    AD_TRY(ad_record_check());
    return ad_storage_charge(tape, bytes);
}

/* Traces the call, and gives its nodes on the trace tape. The last is that of record_outputs. */
static ad_status trace(ad_tape *tape, const ad_control_call *call, ad_node_range *nodes)
{
    AD_TRY(open_traces(tape));
    ad_tape *traces = tape->traces;
    const uint64_t recording = ad_thread_cursor_.first;
    traces->nesting.frame = (uintptr_t)__builtin_frame_address(0);
    const size_t charged = traces->call_bytes;
    nodes->begin = ad_tape_length(traces);
    ad_status status = ad_trace_call(call);
    /* The body may have freed both tapes. */
    if (!is_open(recording))
        return status;
    if (status == AD_OK)
        status = record_outputs(call, traces);
    ad_tape_unbind(traces);
    nodes->end = ad_tape_length(traces);
    const uint64_t records = nodes->end - nodes->begin;
    /* The body may also have left another recording open above this one. */
    ad_tape *innermost = ad_tape_switch(tape);
    if (status == AD_ERROR_LIMIT && records == MAX_TRACE)
        status = fail_long_trace(traces, nodes->begin, call->name);
    else if (status == AD_OK || (status == AD_ERROR_LIMIT && records == room_for_trace(tape)))
        status = charge(tape, records * AD_RECORD_BYTES + traces->call_bytes - charged);
    ad_tape_keep_error(status);
    ad_tape_switch(innermost);
    AD_TRY(status);
    return ad_check_scopes(traces, nodes->begin);
}

/* Whether a replay could give anything else. If not, the results are constants, and the call needs
 * no event. An earlier event must learn of every write to its table, however. */
static bool needs_event(const ad_steps *steps, const ad_events *events)
{
    for (size_t t = 0; t < steps->tables.count; t++) {
        const ad_step_table *used = &steps->tables.items[t];
        if (!used->is_local &&
            (used->table->witness ||
             (used->is_written && events->bindings.items[used->binding].initial)))
            return true;
    }
    return !steps->is_constant;
}

/* Makes each table that the trace may write belong to the recording, whichever turns were taken. */
static void mark_written_tables(const ad_steps *steps, const ad_tape *tape)
{
    for (size_t t = 0; t < steps->tables.count; t++) {
        const ad_step_table *used = &steps->tables.items[t];
        if (used->is_local || !used->is_written)
            continue;
        if (!ad_tape_owns(tape, used->table->witness))
            used->table->witness = ad_record_identity(ad_const(0)).id_;
        used->table->is_computed = true;
        tape->events->bindings.items[used->binding].version = used->table->version;
    }
}

/* Replaces the trace's values in the state by those that the replay found. With an event, each gets
 * a node of its own, since in a program it need not be the same value. Returns their number. */
static uint32_t give_results(const ad_control_call *call, const ad_steps *steps, uint64_t begin,
                             bool has_event)
{
    const uint64_t first = ad_tape_cursor(steps->traces)->first + begin;
    uint32_t count = 0;
    for (ad_real *value = call->state, *end = value + call->count; value != end; value++)
        if (ad_tape_owns(steps->traces, value->id_)) {
            *value = steps->registers.items[value->id_ - first];
            if (has_event)
                *value = ad_record_identity(*value);
            count++;
        }
    return count;
}

static ad_status replay(ad_tape *tape, const ad_control_call *call, ad_node_range trace,
                        ad_steps *steps)
{
    AD_TRY(ad_steps_decode(tape->traces, (ad_node_range){trace.begin, trace.end - 1}, steps));
    AD_TRY(ad_steps_record_guards(steps));
    const bool has_event = needs_event(steps, tape->events);
    for (size_t t = 0; has_event && t < steps->tables.count; t++)
        if (!steps->tables.items[t].is_local)
            AD_TRY(
                ad_events_will_access(steps->tables.items[t].binding, steps->tables.items[t].code));
    ad_event event = {.nodes.begin = ad_tape_length(tape), .code = call->code, .trace = trace};
    const size_t events_before = tape->events->list.count;
    const ad_status status = ad_steps_replay(steps);
    /* A replay that fails midway may have written tables too. */
    if (has_event)
        mark_written_tables(steps, tape);
    AD_TRY(status);
    /* The events of a user's callbacks lie among the replayed nodes, and go with them. */
    tape->events->list.count = events_before;
    event.outputs = give_results(call, steps, trace.begin, has_event);
    return has_event ? ad_events_add(event) : ad_record_check();
}

ad_status ad_record_control_call(const ad_control_call *call)
{
    ad_tape *tape = ad_tape_current();
    ad_events *events;
    AD_TRY(ad_events_open(&events));
    ad_node_range nodes = {0};
    AD_TRY(trace(tape, call, &nodes));
    /* The spare steps are taken, since a callback in the replay may make another call. */
    ad_steps *steps = events->steps ? events->steps : calloc(1, sizeof *steps);
    if (!steps)
        return ad_fail_memory();
    events->steps = NULL;
    const ad_status status = replay(tape, call, nodes, steps);
    ad_steps_clear(steps);
    if (events->steps)
        ad_steps_free(events->steps);
    events->steps = steps;
    events->free_steps = ad_steps_free;
    return status;
}
