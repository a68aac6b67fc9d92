/* The two walks over a recording's nodes and events: see events.h. */
#include "ir/from_tape/events.h"

#include "ir/regions.h"
#include "tape/events.h"

typedef struct walk {
    const ad_translator *outer; /* for the recording's nodes */
    ad_translator inner;        /* for those of its traces */
    const ad_events *events;
    const ad_overrides *overrides;
    bool *used, *used_in_traces;
    bool *is_live;               /* by event */
    bool *is_needed;             /* by binding: a live event uses the table */
    ad_translated_table *tables; /* by binding; the size is 0 until it is declared */
} walk;

static bool is_trace(const ad_event *event)
{
    return ad_code_opens_region(event->code);
}

uint64_t ad_length_with_events(const ad_tape *tape)
{
    uint64_t length = ad_tape_length(tape);
    for (size_t e = 0; tape->events && e < tape->events->list.count; e++) {
        const ad_event *event = &tape->events->list.items[e];
        length -= event->nodes.end - event->nodes.begin - event->outputs;
        length += is_trace(event) ? event->trace.end - event->trace.begin : 0;
    }
    return length;
}

/* A value of the recording, as an operand. */
static ad_operand operand_of(const ad_tape *tape, ad_real x)
{
    return (ad_operand){
        .active = x.id_ != 0, .node = x.id_ - ad_tape_cursor(tape)->first, .constant = x.value_};
}

static ad_operand captured_by(const walk *w, const ad_entry *capture)
{
    return operand_of(w->outer->tape, ad_make_real_(capture->value, capture->origin));
}

/* The binding of the table that a node of a trace accesses, or -1 if it accesses none from
 * outside. */
static int64_t binding_of(const ad_tape *traces, const ad_entry *entry)
{
    if (!ad_code_accesses_table(entry->code))
        return -1;
    const ad_operand table = ad_entry_operand(traces, entry, 0);
    return table.active ? -1 : (int64_t)table.constant;
}

static ad_translator part_of(const ad_translator *translator, uint64_t begin, uint64_t end)
{
    ad_translator part = *translator;
    part.begin = begin;
    part.length = end;
    return part;
}

/* The recording's own nodes that follow event e - 1 and come before event e. */
static ad_translator nodes_before(const walk *w, size_t e)
{
    const ad_event *list = w->events->list.items;
    return part_of(w->outer, e ? list[e - 1].nodes.end : 0,
                   e < w->events->list.count ? list[e].nodes.begin : w->outer->length);
}

static void use(const walk *w, ad_operand operand)
{
    if (operand.active)
        w->used[operand.node] = true;
}

static ad_status need_table(const walk *w, size_t number)
{
    const ad_table_binding *binding = &w->events->bindings.items[number];
    if (w->is_needed[number])
        return AD_OK;
    w->is_needed[number] = true;
    for (size_t k = 0; k < binding->table->size; k++) {
        const ad_real entry = binding->initial->values[k];
        if (entry.id_)
            AD_TRY(ad_tape_locate(w->outer->tape, entry, "a table's entry", k, &(uint64_t){0}));
        use(w, operand_of(w->outer->tape, entry));
    }
    return AD_OK;
}

/* Whether a later node uses an output of the event, or a later event a table that it writes. */
static bool is_wanted(const walk *w, const ad_event *event)
{
    for (uint64_t node = event->nodes.end - event->outputs; node < event->nodes.end; node++)
        if (w->used[node])
            return true;
    if (!is_trace(event))
        return ad_code_writes_table(event->code) && w->is_needed[event->binding];
    for (uint64_t node = event->trace.begin; node < event->trace.end; node++) {
        const ad_entry entry = ad_tape_entry(w->inner.tape, node);
        const int64_t binding = binding_of(w->inner.tape, &entry);
        if (binding >= 0 && ad_code_writes_table(entry.code) && w->is_needed[binding])
            return true;
    }
    return false;
}

static ad_status use_trace(const walk *w, const ad_event *event)
{
    const ad_tape *traces = w->inner.tape;
    w->used_in_traces[event->trace.end - 1] = true;
    const ad_translator part = part_of(&w->inner, event->trace.begin, event->trace.end);
    ad_translator_find_used(&part, w->used_in_traces);
    for (uint64_t node = event->trace.begin; node < event->trace.end; node++) {
        const ad_entry entry = ad_tape_entry(traces, node);
        const int64_t binding = binding_of(traces, &entry);
        if (entry.code == AD_CODE_CAPTURE && w->used_in_traces[node])
            use(w, captured_by(w, &entry));
        if (binding >= 0 && (w->used_in_traces[node] || ad_code_writes_table(entry.code)))
            AD_TRY(need_table(w, (size_t)binding));
    }
    return AD_OK;
}

static ad_status use_event(const walk *w, size_t e)
{
    const ad_event *event = &w->events->list.items[e];
    const uint64_t replayed = event->nodes.end - event->nodes.begin - event->outputs;
    if (memchr(w->used + event->nodes.begin, true, replayed))
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "a value that a callback computed in one turn of a loop was kept, and a "
                       "program has no such turn; pass values out in the state");
    w->is_live[e] = is_wanted(w, event);
    if (!w->is_live[e])
        return AD_OK;
    if (is_trace(event))
        return use_trace(w, event);
    for (size_t k = 0; k < AD_LENGTH(event->operands); k++)
        use(w, operand_of(w->outer->tape, event->operands[k]));
    return need_table(w, event->binding);
}

static ad_status find_used(const walk *w)
{
    for (size_t e = w->events->list.count;; e--) {
        const ad_translator part = nodes_before(w, e);
        ad_translator_find_used(&part, w->used);
        if (!e)
            return AD_OK;
        AD_TRY(use_event(w, e - 1));
    }
}

static ad_ref value_of(const walk *w, ad_real x)
{
    return ad_translate_result(w->outer, operand_of(w->outer->tape, x));
}

static bool holds_only_constants(const ad_table_binding *binding)
{
    for (size_t k = 0; k < binding->table->size; k++)
        if (binding->initial->values[k].id_)
            return false;
    return !binding->is_written;
}

/* Such a table may be large, so its entries do not become instructions. */
static ad_status declare_constants(ad_builder *builder, const ad_entries *entries,
                                   ad_translated_table *table)
{
    AD_SCOPED double *numbers = ad_array_new(table->size, sizeof *numbers);
    if (!numbers)
        return ad_fail_memory();
    for (size_t k = 0; k < table->size; k++)
        numbers[k] = entries->values[k].value_;
    table->array = ad_emit_constants(builder, numbers, table->size);
    table->disorder = ad_emit_constant(builder, (double)entries->disorder);
    return builder->status;
}

/* A table is declared just before the first live event that uses it. */
static ad_status declare_table(const walk *w, size_t number)
{
    const ad_table_binding *binding = &w->events->bindings.items[number];
    ad_translated_table *table = &w->tables[number];
    if (table->size)
        return AD_OK;
    *table = (ad_translated_table){.size = (uint32_t)binding->table->size,
                                   .is_written = binding->is_written,
                                   .is_searched = binding->is_searched};
    if (holds_only_constants(binding))
        return declare_constants(w->outer->builder, binding->initial, table);
    AD_SCOPED ad_ref *entries = ad_array_new(table->size, sizeof *entries);
    if (!entries)
        return ad_fail_memory();
    for (size_t k = 0; k < table->size; k++)
        entries[k] = value_of(w, binding->initial->values[k]);
    ad_translate_table(w->outer->builder, table, entries);
    return w->outer->builder->status;
}

/* The `leaf` hook for traces. translate_trace has made the value of each capture already. */
static ad_ref trace_leaf(const ad_translator *t, const ad_entry *user, size_t k, ad_operand operand)
{
    (void)user, (void)k;
    if (!operand.active)
        return ad_emit_constant(t->builder, operand.constant);
    const ad_entry capture = ad_tape_entry(t->tape, operand.node);
    const ad_real captured = ad_make_real_(capture.value, capture.origin);
    return ad_translate_result(t->holder, operand_of(t->holder->tape, captured));
}

static ad_ref and_is_as_recorded(const walk *w, ad_ref condition, ad_real x)
{
    const ad_operand operand = operand_of(w->outer->tape, x);
    return operand.active ? ad_override_condition(w->outer->builder, w->overrides, condition,
                                                  operand.node, value_of(w, x))
                          : condition;
}

/* Gives the condition that all which a trace uses is as recorded. Returns false if the trace uses
 * what the recording has no values for: draws, or a table that is written. */
static bool find_condition(const walk *w, const ad_event *event, ad_ref *condition)
{
    const ad_tape *traces = w->inner.tape;
    *condition = ad_emit_constant(w->outer->builder, 1);
    for (uint64_t node = event->trace.begin; node < event->trace.end; node++) {
        const ad_entry entry = ad_tape_entry(traces, node);
        const int64_t number = binding_of(traces, &entry);
        if (!w->used_in_traces[node])
            continue;
        if (ad_code_is_draw(entry.code))
            return false;
        if (entry.code == AD_CODE_CAPTURE)
            *condition =
                and_is_as_recorded(w, *condition, ad_make_real_(entry.value, entry.origin));
        if (number < 0)
            continue;
        const ad_table_binding *binding = &w->events->bindings.items[number];
        if (binding->is_written)
            return false;
        for (size_t k = 0; k < binding->table->size; k++)
            *condition = and_is_as_recorded(w, *condition, binding->initial->values[k]);
    }
    return true;
}

static void override_outputs(const walk *w, const ad_event *event)
{
    const bool *overridden = w->overrides->overridden;
    const uint64_t first = event->nodes.end - event->outputs;
    ad_ref condition, *refs = w->outer->refs;
    if (!overridden || !memchr(overridden + first, true, event->outputs) ||
        !find_condition(w, event, &condition))
        return;
    for (uint64_t node = first; node < event->nodes.end; node++)
        if (overridden[node])
            refs[node] = ad_override(w->outer->builder, w->overrides, condition, node, refs[node]);
}

static ad_status translate_trace(const walk *w, const ad_event *event)
{
    /* A program's loads lie outside all regions, and so must the tables that outlast them. */
    const ad_tape *traces = w->inner.tape;
    for (uint64_t node = event->trace.begin; node < event->trace.end; node++) {
        const ad_entry entry = ad_tape_entry(traces, node);
        const int64_t binding = binding_of(traces, &entry);
        if (entry.code == AD_CODE_CAPTURE && w->used_in_traces[node])
            ad_translate_result(w->outer, captured_by(w, &entry));
        if (binding >= 0 && (w->used_in_traces[node] || ad_code_writes_table(entry.code)))
            AD_TRY(declare_table(w, (size_t)binding));
    }
    const ad_translator part = part_of(&w->inner, event->trace.begin, event->trace.end - 1);
    AD_TRY(ad_translate(&part, w->used_in_traces));
    const ad_entry list = ad_tape_entry(traces, event->trace.end - 1);
    ad_ref *outputs = w->outer->refs + event->nodes.end - event->outputs;
    for (size_t k = 0; k < list.count; k++)
        outputs[k] = ad_translate_result(&part, ad_entry_operand(traces, &list, k));
    override_outputs(w, event);
    return AD_OK;
}

static ad_status translate_event(const walk *w, const ad_event *event)
{
    ad_builder *builder = w->outer->builder;
    builder->label = event->label;
    if (is_trace(event))
        return translate_trace(w, event);
    AD_TRY(declare_table(w, event->binding));
    ad_ref operands[AD_LENGTH(event->operands)];
    for (size_t k = 0; k < AD_LENGTH(operands); k++)
        operands[k] = value_of(w, event->operands[k]);
    const ad_ref value =
        ad_translate_access(builder, event->code, &w->tables[event->binding], operands);
    if (event->outputs)
        w->outer->refs[event->nodes.end - 1] = value;
    return builder->status;
}

static ad_status translate(const walk *w)
{
    for (size_t e = 0;; e++) {
        const ad_translator part = nodes_before(w, e);
        AD_TRY(ad_translate(&part, w->used));
        if (e == w->events->list.count)
            return AD_OK;
        if (w->is_live[e])
            AD_TRY(translate_event(w, &w->events->list.items[e]));
    }
}

ad_status ad_translate_with_events(const ad_translator *translator, const ad_overrides *overrides,
                                   bool *used)
{
    const ad_events *events = translator->tape->events;
    if (!events || !events->list.count) {
        ad_translator_find_used(translator, used);
        return ad_translate(translator, used);
    }
    const ad_tape *traces = translator->tape->traces;
    const uint64_t traced = traces && traces->begun ? ad_tape_length(traces) : 0;
    AD_SCOPED ad_ref *refs = ad_array_new(traced, sizeof *refs);
    AD_SCOPED bool *used_in_traces = ad_array_new(traced, sizeof *used_in_traces);
    AD_SCOPED bool *is_live = ad_array_new(events->list.count, sizeof *is_live);
    AD_SCOPED bool *is_needed = ad_array_new(events->bindings.count, sizeof *is_needed);
    AD_SCOPED ad_translated_table *tables = ad_array_new(events->bindings.count, sizeof *tables);
    if (!refs || !used_in_traces || !is_live || !is_needed || !tables)
        return ad_fail_memory();
    const walk w = {.outer = translator,
                    .inner = {.builder = translator->builder,
                              .tape = traces,
                              .refs = refs,
                              .leaf = trace_leaf,
                              .node = translator->node,
                              .context = translator->context,
                              .holder = translator,
                              .bound_tables = tables},
                    .events = events,
                    .overrides = overrides,
                    .used = used,
                    .used_in_traces = used_in_traces,
                    .is_live = is_live,
                    .is_needed = is_needed,
                    .tables = tables};
    AD_TRY(find_used(&w));
    return translate(&w);
}
