/* Encodes the tape of a parallel loop's body as a trace (trace.h), whose bytes can be hashed.
 *
 * The problem is which constants belong to the body's structure. Most become numbers, which are
 * arguments, so that a body that differs only in them has the same trace. Those that say where the
 * body reads and writes stay literal, because analysis needs their values:
 *
 *     x[2 * i + 1] * 0.5       =>       x[2 * i + 1] * number 0,   with numbers = {0.5}
 */
#include "kernel/trace/trace.h"
#include "tape/singular.h"

#include <math.h>

enum {
    /* Bounds the arguments of a launch. Further constants stay literal, which is right but makes
     * the trace depend on them. */
    MAX_NUMBERS = 1024
};

/* What is known of one node of the tape. */
typedef struct node_facts {
    uint32_t node;            /* its number in the trace */
    bool varies;              /* it differs between items */
    bool is_index_arithmetic; /* it is whole-number arithmetic or logic on the indices alone */
} node_facts;

static bool keeps_whole_numbers(int code)
{
    return ad_op_has(code, AD_POLYNOMIAL | AD_COMPARISON | AD_LOGICAL);
}

/* Whether a constant in operand k must stay literal: it is an index, a condition or an exponent. */
static bool is_literal(ad_traced_op traced, const ad_entry *entry, size_t k)
{
    if (traced.code == AD_TRACED_ASSIGN || traced.code == AD_TRACED_ADD)
        return k != entry->count - 2;
    return traced.code == AD_TRACED_LOAD || traced.code == AD_OP_AND || traced.code == AD_OP_OR ||
           (traced.code == AD_OP_SELECT && k == 0) ||
           ((traced.code == AD_OP_POWI || traced.code == AD_OP_LDEXP) && k == 1);
}

/* Appends the node's operands to the trace, and completes its facts from theirs. */
static ad_status encode_operands(const ad_tape *tape, const ad_entry *entry, ad_traced_op traced,
                                 node_facts *facts, ad_trace *trace)
{
    node_facts *own = &facts[entry->node];
    ad_traced_op *ops = trace->ops.items + trace->ops.count;
    for (size_t k = 0; k < entry->count; k++) {
        const ad_operand x = ad_entry_operand(tape, entry, k);
        own->varies |= x.active && facts[x.node].varies;
        own->is_index_arithmetic &=
            x.active ? facts[x.node].is_index_arithmetic : x.constant == floor(x.constant);
        ops[k] = x.active ? (ad_traced_op){.code = AD_TRACED_NODE, .which = facts[x.node].node}
                          : (ad_traced_op){.code = AD_TRACED_LITERAL, .literal = x.constant};
    }
    for (size_t k = 0; k < entry->count && !own->is_index_arithmetic; k++) {
        if (ops[k].code == AD_TRACED_NODE || is_literal(traced, entry, k) ||
            trace->numbers.count >= MAX_NUMBERS)
            continue;
        if (!ad_vector_push(&trace->numbers, ops[k].literal))
            return ad_fail_memory();
        ops[k] =
            (ad_traced_op){.code = AD_TRACED_NUMBER, .which = (uint32_t)trace->numbers.count - 1};
    }
    trace->ops.count += entry->count;
    return AD_OK;
}

/* Finds the number that holds an active scalar of the enclosing recording, or adds one. */
static ad_status capture(const ad_entry *entry, ad_trace *trace, uint32_t *number)
{
    for (size_t c = 0; c < trace->captures.count; c++)
        if (trace->captures.items[c].value.id_ == entry->origin) {
            *number = trace->captures.items[c].number;
            return AD_OK;
        }
    *number = (uint32_t)trace->numbers.count;
    const ad_capture made = {.value = ad_make_real_(entry->value, entry->origin),
                             .number = *number};
    return ad_vector_push(&trace->numbers, entry->value) && ad_vector_push(&trace->captures, made)
               ? AD_OK
               : ad_fail_memory();
}

/* A guard means that the body branched in C on a value. That is right only if all items have the
 * same value, and it was known while tracing. */
static ad_status check_guard(const ad_tape *tape, const ad_entry *guard, const node_facts *facts)
{
    const uint64_t node = ad_entry_operand(tape, guard, 0).node;
    if (!facts[node].varies &&
        (!isnan(guard->value) || ad_tape_entry(tape, node).code == AD_CODE_CAPTURE))
        return AD_OK;
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "a loop's body branches on, or reads the ad_value of, something that differs "
                   "between items, but it is run only once; use ad_select, or ad_where_begin, and "
                   "read arrays with ad_load");
}

/* Appends a node with the value of a capture that comes from a root, and says that its derivative
 * may be infinite. See reverse/steep.h. */
static void encode_singular(ad_trace *trace, uint32_t node)
{
    const ad_traced_op ops[] = {{.code = AD_TRACED_NODE, .which = node},
                                {.code = AD_TRACED_LITERAL, .literal = 1},
                                {.code = AD_OP_SINGULAR_IF}};
    for (size_t m = 0; m < AD_LENGTH(ops); m++)
        trace->ops.items[trace->ops.count++] = ops[m];
}

ad_status ad_trace_encode(const ad_tape *tape, size_t rank, ad_trace *trace)
{
    if (tape->has_control)
        return ad_fail(AD_ERROR_UNSUPPORTED, "a parallel loop's body cannot hold ad_for, ad_while, "
                                             "ad_if or a table; use C's own loop, or ad_select");
    if (tape->calls.count)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "\"%s\" cannot be part of a loop's body; write it with ad_rule, or as a "
                       "kernel of your own",
                       tape->calls.items[0].name);
    const uint64_t length = ad_tape_length(tape);
    AD_SCOPED node_facts *facts = ad_array_new(length, sizeof *facts);
    /* A tape record gives at most three ops, and a capture that is singular gives four. */
    if (!facts || !ad_vector_reserve(&trace->ops, 4 * length))
        return ad_fail_memory();
    uint32_t nodes = 0, accesses = 0;
    for (uint64_t node = 0; node < length; node++) {
        const ad_entry entry = ad_tape_entry(tape, node);
        if (entry.code == AD_CODE_GUARD)
            AD_TRY(check_guard(tape, &entry, facts));
        if (entry.code == AD_CODE_GUARD || entry.code == AD_CODE_EXTRA_OPERANDS)
            continue;
        ad_traced_op traced = {.code = (uint32_t)entry.code};
        if (entry.code == AD_CODE_INPUT && node >= rank)
            return ad_fail(AD_ERROR_STATE, "a loop's body called ad_input; make inputs before it");
        if (entry.code == AD_CODE_INPUT) {
            traced = (ad_traced_op){.code = AD_TRACED_INDEX, .which = (uint32_t)node};
        } else if (entry.code == AD_CODE_LINEAR) {
            traced = trace->accesses.items[accesses++];
        } else if (entry.code == AD_CODE_CAPTURE) {
            traced.code = AD_TRACED_CAPTURE;
            AD_TRY(capture(&entry, trace, &traced.which));
        }
        facts[node] =
            (node_facts){.node = nodes,
                         .varies = traced.code == AD_TRACED_INDEX || traced.code == AD_TRACED_LOAD,
                         .is_index_arithmetic =
                             traced.code == AD_TRACED_INDEX || keeps_whole_numbers(entry.code)};
        nodes++;
        AD_TRY(encode_operands(tape, &entry, traced, facts, trace));
        trace->ops.items[trace->ops.count++] = traced;
        if (entry.code == AD_CODE_CAPTURE && ad_depends_on_root(tape->outer, entry.origin)) {
            encode_singular(trace, facts[node].node);
            facts[node].node = nodes++;
        }
    }
    return AD_OK;
}
