/* Encodes the tape of a parallel loop's body as a trace (trace.h), whose bytes can be hashed.
 *
 * The problem is which constants belong to the body's structure. Most become numbers, which are
 * arguments, so that a body that differs only in them has the same trace. Those that say where the
 * body reads and writes stay literal, because analysis needs their values:
 *
 *     x[2 * i + 1] * 0.5       =>       x[2 * i + 1] * number 0,   with numbers = {0.5}
 *
 * ad_where_begin also protects what could fail or run long: a loop whose turns are computed, and an
 * access to a table. The trace has an if around each of those, whose results are otherwise NaN. */
#include "kernel/trace/trace.h"
#include "tape/singular.h"

#include <adtape/control.h>
#include <math.h>

/* What is known of one node of the tape. */
typedef struct node_facts {
    uint32_t node;            /* its number in the trace */
    bool varies;              /* it differs between items */
    bool is_index_arithmetic; /* it is whole-number arithmetic or logic on indices and counters */
    bool is_searched;         /* it is a table of knots */
} node_facts;

typedef struct encoder {
    const ad_tape *tape;
    ad_trace *trace;
    node_facts *facts;
    uint32_t nodes; /* in the trace so far */
    /* A hash table of the captures, with linear probing. An entry is a capture's number plus 1. */
    uint32_t *captures;
    size_t table_size;
    /* The condition of ad_where_begin, and the one that the ifs so far enforce. */
    ad_traced_op condition, enforced;
    /* For each open region, whether an if was put around it, and what was enforced before that. */
    struct {
        bool is_protected;
        ad_traced_op enforced;
    } regions[AD_MAX_NESTING];
    int depth;
} encoder;

/* Appends to the trace. Room has been reserved. */
static void append(encoder *e, ad_traced_op op)
{
    e->trace->ops.items[e->trace->ops.count++] = op;
}

/* Appends a node after its operands, and returns its number. */
static uint32_t append_node(encoder *e, ad_traced_op op)
{
    append(e, op);
    return e->nodes++;
}

static ad_traced_op node_operand(uint32_t node)
{
    return (ad_traced_op){.code = AD_TRACED_NODE, .which = node};
}

static ad_traced_op literal(double value)
{
    return (ad_traced_op){.code = AD_TRACED_LITERAL, .literal = value};
}

static ad_traced_op operand_of(const encoder *e, ad_operand x)
{
    return x.active ? node_operand(e->facts[x.node].node) : literal(x.constant);
}

static bool keeps_whole_numbers(int code)
{
    return ad_op_has(code, AD_POLYNOMIAL | AD_COMPARISON | AD_LOGICAL);
}

/* Whether a constant in operand k of `count` must stay literal: it is an index, a bound, a
 * condition or an exponent. */
static bool is_literal(uint32_t code, size_t k, size_t count)
{
    if (code == AD_TRACED_ASSIGN || code == AD_TRACED_ADD)
        return k != count - 2;
    return code == AD_TRACED_LOAD || code == AD_OP_AND || code == AD_OP_OR ||
           (code == AD_OP_SELECT && k == 0) ||
           ((code == AD_OP_POWI || code == AD_OP_LDEXP) && k == 1) ||
           ad_is_structural_operand((int)code, k);
}

/* Adds a number to the trace, and gives it this code. */
static ad_status add_number(const encoder *e, uint32_t code, double value, ad_traced_op *op)
{
    *op = (ad_traced_op){.code = code, .which = (uint32_t)e->trace->numbers.count};
    return ad_vector_push(&e->trace->numbers, value) ? AD_OK : ad_fail_memory();
}

/* Appends the node's operands from `first` on, and completes its facts from theirs. */
static ad_status encode_operands(encoder *e, const ad_entry *entry, uint32_t code, size_t first)
{
    node_facts *own = &e->facts[entry->node];
    ad_traced_op *ops = e->trace->ops.items + e->trace->ops.count;
    const size_t count = entry->count - first;
    for (size_t k = first; k < entry->count; k++) {
        const ad_operand x = ad_entry_operand(e->tape, entry, k);
        own->varies |= x.active && e->facts[x.node].varies;
        own->is_index_arithmetic &=
            x.active ? e->facts[x.node].is_index_arithmetic : x.constant == floor(x.constant);
        append(e, operand_of(e, x));
    }
    for (size_t k = 0; k < count && !own->is_index_arithmetic; k++)
        if (ops[k].code == AD_TRACED_LITERAL && !is_literal(code, k, count))
            AD_TRY(add_number(e, AD_TRACED_NUMBER, ops[k].literal, &ops[k]));
    return AD_OK;
}

/* Appends the operands of a table. Its constant entries are numbers, each with a node of its own,
 * since the translator would take any other constant there for a part of the structure. Knots do
 * stay literal, so that their order is checked and their search is planned only once. */
static ad_status encode_entries(encoder *e, const ad_entry *entry)
{
    uint32_t next = e->nodes;
    for (size_t k = 1; k < entry->count; k++) {
        const ad_operand x = ad_entry_operand(e->tape, entry, k);
        ad_traced_op number;
        if (x.active)
            continue;
        AD_TRY(add_number(e, AD_TRACED_CONSTANT, x.constant, &number));
        append_node(e, number);
    }
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand x = ad_entry_operand(e->tape, entry, k);
        append(e, k && !x.active ? node_operand(next++) : operand_of(e, x));
    }
    return AD_OK;
}

/* Finds the capture that holds an active scalar of the enclosing recording, or adds one. */
static ad_status capture(encoder *e, const ad_entry *entry, ad_traced_op *traced)
{
    ad_trace *trace = e->trace;
    if (!e->captures)
        e->captures = ad_array_new(e->table_size, sizeof *e->captures);
    if (!e->captures)
        return ad_fail_memory();
    /* The factor is 2^32 over the golden ratio, which spreads ids of any stride evenly. */
    size_t k = (size_t)((uint32_t)(entry->origin * 0x9e3779b9U) % e->table_size);
    while (e->captures[k] && trace->captures.items[e->captures[k] - 1].id_ != entry->origin)
        k = (k + 1) % e->table_size;
    if (!e->captures[k]) {
        if (!ad_vector_push(&trace->captures, ad_make_real_(entry->value, entry->origin)))
            return ad_fail_memory();
        e->captures[k] = (uint32_t)trace->captures.count;
    }
    /* One that comes from a root may have an infinite derivative. See reverse/steep.h. */
    *traced = (ad_traced_op){.code = AD_TRACED_CAPTURE,
                             .which = e->captures[k] - 1,
                             .literal = ad_depends_on_root(e->tape->outer, entry->origin)};
    return AD_OK;
}

/* A guard means that the body branched in C on a value. That is right only if all items have the
 * same value, and it was known while tracing. */
static ad_status check_guard(const ad_tape *tape, const ad_entry *guard, const node_facts *facts)
{
    const uint64_t node = ad_entry_operand(tape, guard, 0).node;
    if (!facts[node].varies &&
        (!isnan(guard->value) || ad_tape_entry(tape, node).code == AD_CODE_CAPTURE))
        return AD_OK;
    return ad_fail(
        AD_ERROR_UNSUPPORTED,
        "a loop's body branches on, or reads the ad_value of, something that differs "
        "between items, but it is run only once; use ad_select, or ad_where_begin, or ad_if, and "
        "read arrays with ad_load");
}

/* Whether the node needs an if around it, to keep it from the items that ad_where_begin masks. */
static bool needs_protection(const encoder *e, const ad_entry *entry)
{
    if (e->condition.code == e->enforced.code && e->condition.which == e->enforced.which &&
        e->condition.literal == e->enforced.literal)
        return false;
    if (entry->code == AD_CODE_FOR)
        return ad_entry_operand(e->tape, entry, 0).active ||
               ad_entry_operand(e->tape, entry, 1).active;
    if (entry->code == AD_CODE_GET)
        return ad_entry_operand(e->tape, entry, 1).active;
    return entry->code == AD_CODE_WHILE || ad_code_accesses_table(entry->code);
}

/* Opens such an if, which is to have `count` results. */
static void begin_protection(encoder *e, size_t count)
{
    append(e, e->condition);
    for (size_t c = 0; c < count; c++)
        append(e, literal(NAN));
    append_node(e, (ad_traced_op){.code = AD_CODE_IF});
}

/* Ends it. Its results take the place of the tape's `count` nodes from `first` on. */
static void end_protection(encoder *e, uint64_t first, size_t count)
{
    append(e, literal(1));
    for (size_t c = 0; c < count; c++)
        append(e, node_operand(e->facts[first + c].node));
    append_node(e, (ad_traced_op){.code = AD_CODE_END});
    for (size_t c = 0; c < count; c++)
        e->facts[first + c].node = append_node(e, (ad_traced_op){.code = AD_CODE_RESULT});
}

/* Appends a node, whose operands on the tape begin at `first`. */
static ad_status encode_node(encoder *e, const ad_entry *entry, ad_traced_op traced, size_t first)
{
    node_facts *own = &e->facts[entry->node];
    const bool is_index = traced.code == AD_TRACED_INDEX;
    own->varies = is_index || traced.code == AD_TRACED_LOAD || ad_code_is_control(entry->code);
    own->is_index_arithmetic = is_index || keeps_whole_numbers(entry->code);
    AD_TRY(traced.code == AD_CODE_TABLE && !own->is_searched
               ? encode_entries(e, entry)
               : encode_operands(e, entry, traced.code, first));
    own->is_index_arithmetic |= traced.code == AD_CODE_FOR || traced.code == AD_CODE_WHILE;
    own->node = append_node(e, traced);
    return AD_OK;
}

/* Appends a node for which ad_code_is_control holds. An end brings its results with it. */
static ad_status encode_control(encoder *e, const ad_entry *entry)
{
    const ad_traced_op traced = {.code = (uint32_t)entry->code};
    const bool is_protected = needs_protection(e, entry);
    if (ad_code_opens_region(entry->code)) {
        e->regions[e->depth].is_protected = is_protected;
        e->regions[e->depth++].enforced = e->enforced;
        if (is_protected) {
            begin_protection(e, entry->count - ad_operands_before_state(entry->code));
            e->enforced = e->condition;
        }
        return encode_node(e, entry, traced, 0);
    }
    const size_t values = !ad_code_writes_table(entry->code);
    if (is_protected)
        begin_protection(e, values);
    AD_TRY(entry->code == AD_CODE_RESULT ? AD_OK : encode_node(e, entry, traced, 0));
    if (is_protected)
        end_protection(e, entry->node, values);
    if (entry->code != AD_CODE_END)
        return AD_OK;
    for (size_t c = 1; c < entry->count; c++)
        e->facts[entry->node + c] = (node_facts){
            .node = append_node(e, (ad_traced_op){.code = AD_CODE_RESULT}), .varies = true};
    e->enforced = e->regions[--e->depth].enforced;
    if (e->regions[e->depth].is_protected)
        end_protection(e, entry->node + 1, entry->count - 1);
    return AD_OK;
}

static ad_status encode_entry(encoder *e, const ad_entry *entry)
{
    ad_traced_op traced = {.code = (uint32_t)entry->code};
    /* An if around a node takes two ops for each value, and up to four for its brackets. */
    if (!ad_vector_reserve(&e->trace->ops, e->trace->ops.count + 4 * entry->count + 8))
        return ad_fail_memory();
    if (entry->code == AD_CODE_GUARD)
        return check_guard(e->tape, entry, e->facts);
    if (ad_code_is_control(entry->code))
        return encode_control(e, entry);
    if (entry->code == AD_CODE_INPUT && entry->node >= e->trace->rank)
        return ad_fail(AD_ERROR_STATE, "a loop's body called ad_input; make inputs before it");
    if (entry->code == AD_CODE_INPUT)
        traced = (ad_traced_op){.code = AD_TRACED_INDEX, .which = (uint32_t)entry->node};
    if (entry->code == AD_CODE_CAPTURE)
        AD_TRY(capture(e, entry, &traced));
    if (entry->code != AD_CODE_LINEAR)
        return encode_node(e, entry, traced, 0);
    const uint64_t tag = (uint64_t)ad_entry_operand(e->tape, entry, 0).constant;
    traced = (ad_traced_op){.code = (uint16_t)tag, .which = (uint32_t)(tag >> 16)};
    if (traced.code != AD_TRACED_WHERE)
        return encode_node(e, entry, traced, 1);
    e->condition = operand_of(e, ad_entry_operand(e->tape, entry, 1));
    return AD_OK;
}

static ad_status encode_all(encoder *e)
{
    const uint64_t length = ad_tape_length(e->tape);
    for (uint64_t node = 0; e->tape->has_control && node < length; node++) {
        const ad_entry entry = ad_tape_entry(e->tape, node);
        if (entry.code == AD_CODE_SEARCH)
            e->facts[ad_entry_operand(e->tape, &entry, 0).node].is_searched = true;
    }
    for (uint64_t node = 0; node < length; node++) {
        const ad_entry entry = ad_tape_entry(e->tape, node);
        if (entry.code != AD_CODE_EXTRA_OPERANDS)
            AD_TRY(encode_entry(e, &entry));
    }
    for (size_t c = 0; c < e->trace->captures.count; c++)
        if (!ad_vector_push(&e->trace->numbers, e->trace->captures.items[c].value_))
            return ad_fail_memory();
    return AD_OK;
}

ad_status ad_trace_encode(const ad_tape *tape, ad_trace *trace)
{
    if (tape->calls.count)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "\"%s\" cannot be part of a loop's body; write it with ad_rule, or as a "
                       "kernel of your own",
                       tape->calls.items[0].name);
    const uint64_t length = ad_tape_length(tape);
    AD_SCOPED node_facts *facts = ad_array_new(length, sizeof *facts);
    /* A tape record gives about three ops. */
    if (!facts || !ad_vector_reserve(&trace->ops, 3 * length + 16))
        return ad_fail_memory();
    encoder e = {.tape = tape,
                 .trace = trace,
                 .facts = facts,
                 .table_size = 2 * length + 1,
                 .condition = literal(1),
                 .enforced = literal(1)};
    const ad_status status = encode_all(&e);
    free(e.captures);
    return status;
}
