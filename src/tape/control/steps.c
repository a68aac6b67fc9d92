/* Decoding a trace into steps: see steps.h. */
#include "tape/control/steps.h"

#include "tape/reader.h"

#include <adtape/control.h>
#include <math.h>

typedef struct decoder {
    ad_steps *steps;
    uint64_t begin;                   /* the node that has register 0 */
    uint32_t openers[AD_MAX_NESTING]; /* the steps of the open regions */
    size_t depth;
} decoder;

ad_status ad_fail_branch_in_body(void)
{
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "the body of ad_for, ad_while or ad_if branches on, or reads the ad_value of, a "
                   "value that is not known until its turn is taken; use ad_if, ad_while or "
                   "ad_select, and read arrays with ad_table_get");
}

/* Lists the registers of the entry's operands, and tells whether all of them are fixed. */
static ad_status decode_operands(decoder *d, const ad_entry *entry, bool *all_fixed)
{
    ad_steps *s = d->steps;
    if (entry->count > s->gathered.capacity && !ad_vector_reserve(&s->gathered, entry->count))
        return ad_fail_memory();
    *all_fixed = true;
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand operand = ad_entry_operand(s->traces, entry, k);
        const size_t source = operand.active ? operand.node - d->begin : s->registers.count++;
        if (!operand.active) {
            s->registers.items[source] = ad_const(operand.constant);
            s->is_fixed.items[source] = true;
        }
        s->operands.items[s->operands.count++] = (uint32_t)source;
        *all_fixed &= s->is_fixed.items[source];
    }
    return AD_OK;
}

/* A local table's register holds its number in `tables`. */
static ad_status decode_table(ad_steps *s, ad_step *step, bool all_fixed)
{
    const size_t size = (size_t)s->registers.items[s->operands.items[step->first]].value_;
    step->table = (uint32_t)s->tables.count;
    s->registers.items[step->target] = ad_const(step->table);
    if (!ad_vector_push(&s->tables, (ad_step_table){.table = ad_table_without_entries(size),
                                                    .is_local = true,
                                                    .has_fixed_entries = all_fixed}))
        return ad_fail_memory();
    return s->tables.items[step->table].table ? AD_OK : ad_fail_memory();
}

static ad_status decode_access(ad_steps *s, ad_step *step)
{
    const uint32_t source = s->operands.items[step->first];
    const uint32_t number = (uint32_t)s->registers.items[source].value_;
    const bool is_from_outside = s->is_fixed.items[source];
    step->table = is_from_outside ? (uint32_t)s->tables.count : number;
    if (is_from_outside) {
        ad_table *table = s->traces->holder->events->bindings.items[number].table;
        if (!ad_vector_push(&s->tables,
                            (ad_step_table){.table = table, .binding = number, .code = step->code}))
            return ad_fail_memory();
    }
    s->tables.items[step->table].is_written |= ad_code_writes_table(step->code);
    return AD_OK;
}

/* Completes the step for a node that is no operation. */
static ad_status decode_special(decoder *d, const ad_entry *entry, ad_step *step, bool all_fixed)
{
    ad_steps *s = d->steps;
    const uint32_t number = (uint32_t)s->list.count;
    if (ad_code_opens_region(entry->code)) {
        d->openers[d->depth++] = number;
        s->has_while |= entry->code == AD_CODE_WHILE;
    } else if (entry->code == AD_CODE_END) {
        step->partner = d->openers[--d->depth];
        s->list.items[step->partner].partner = number;
    } else if (entry->code == AD_CODE_CALL) {
        const ad_call *call = ad_tape_call_at(s->traces, entry->node);
        step->call = (uint32_t)(call - s->traces->calls.items);
        s->has_effects |= call->deferred->has_effect;
        s->is_constant = false;
    } else if (entry->code == AD_CODE_GUARD) {
        /* ad_value has given the body 0 in place of a NaN. */
        if (!all_fixed || isnan(entry->value))
            return ad_fail_branch_in_body();
        s->has_guards = true;
    } else if (entry->code == AD_CODE_TABLE) {
        return decode_table(s, step, all_fixed);
    } else if (ad_code_accesses_table(entry->code)) {
        return decode_access(s, step);
    } else {
        return ad_fail(AD_ERROR_STATE,
                       "the body of ad_for, ad_while or ad_if %s; do that before the call",
                       entry->code == AD_CODE_INPUT ? "called ad_input" : "began a recording");
    }
    return AD_OK;
}

static ad_status decode_node(decoder *d, const ad_entry *entry)
{
    ad_steps *s = d->steps;
    const uint32_t target = (uint32_t)(entry->node - d->begin);
    s->is_fixed.items[target] = entry->code == AD_CODE_CAPTURE;
    if (entry->code == AD_CODE_CAPTURE) {
        s->registers.items[target] = ad_make_real_(entry->value, entry->origin);
        s->is_constant = false;
        return AD_OK;
    }
    if (entry->code == AD_CODE_CARRY || entry->code == AD_CODE_RESULT ||
        entry->code == AD_CODE_OUTPUT)
        return AD_OK;
    ad_step step = {.code = entry->code,
                    .label = s->traces->spans.count ? ad_tape_label_at(s->traces, entry->node) : 0,
                    .target = target,
                    .first = (uint32_t)s->operands.count,
                    .count = (uint32_t)entry->count};
    bool all_fixed;
    AD_TRY(decode_operands(d, entry, &all_fixed));
    if (ad_code_is_draw(entry->code))
        s->is_constant = false;
    else if (ad_code_is_operation(entry->code))
        s->is_fixed.items[target] = all_fixed;
    else
        AD_TRY(decode_special(d, entry, &step, all_fixed));
    s->list.items[s->list.count++] = step;
    return AD_OK;
}

ad_status ad_steps_decode(const ad_tape *traces, ad_node_range nodes, ad_steps *steps)
{
    /* A record has at most two operands, each of which may be a constant. */
    const size_t records = nodes.end - nodes.begin;
    if (!ad_vector_reserve(&steps->list, records) ||
        !ad_vector_reserve(&steps->operands, 2 * records) ||
        !ad_vector_reserve(&steps->registers, 3 * records) ||
        !ad_vector_reserve(&steps->is_fixed, 3 * records))
        return ad_fail_memory();
    steps->traces = traces;
    steps->registers.count = records;
    steps->has_guards = steps->has_while = steps->has_effects = false;
    steps->is_constant = true;
    decoder d = {.steps = steps, .begin = nodes.begin};
    for (uint64_t node = nodes.begin; node < nodes.end; node++) {
        if (ad_tape_code(traces, node) == AD_CODE_EXTRA_OPERANDS)
            continue;
        const ad_entry entry = ad_tape_entry(traces, node);
        AD_TRY(decode_node(&d, &entry));
    }
    return AD_OK;
}

void ad_steps_clear(ad_steps *steps)
{
    for (size_t t = 0; t < steps->tables.count; t++)
        if (steps->tables.items[t].is_local)
            ad_table_free(steps->tables.items[t].table);
    steps->list.count = steps->operands.count = steps->tables.count = 0;
}

void ad_steps_free(ad_steps *steps)
{
    free(steps->list.items);
    free(steps->operands.items);
    free(steps->registers.items);
    free(steps->is_fixed.items);
    free(steps->tables.items);
    free(steps->gathered.items);
    free(steps);
}
