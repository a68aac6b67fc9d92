/* Translates the trace of a parallel loop (kernel/loop.h) to IR, as a client of
 * ir/from_tape/translate.h. That translator writes the arithmetic. This file reads the trace for
 * it, notes which values are affine functions of the index, and handles the nodes that only a loop
 * has:
 *
 *     n0 = index 0                      v1 = load (index 0)            affine: i
 *     n1 = n0, 1, add           =>      v2 = add v1, (literal 1)       affine: i + 1
 *     n2 = n1, load slot 0              v3 = load (element of slot 0 at i + 1)
 *
 * Nothing uses v2, since the access holds the affine function, so it is later dropped. */
#include "ir/from_tape/translate.h"
#include "ir/integers.h"
#include "kernel/analyse/analysis.h"

#include <math.h>
#include <string.h>

_Static_assert((int)AD_TRACED_INDEX >= (int)AD_FIRST_CLIENT_CODE,
               "the loop's nodes have codes of their own");

/* Translates a node that only a loop's body has. */
static ad_body_value translate_loop_node(ad_analysis *a, ad_traced_op traced,
                                         const ad_body_value *x)
{
    ad_body_value y = {0};
    if (traced.code == AD_TRACED_INDEX) {
        y.ref = ad_analysis_input(a, (ad_body_port){.kind = AD_PORT_INDEX, .which = traced.which});
        y.is_affine = true;
        y.affine.coefficients[traced.which] = 1;
    } else if (traced.code == AD_TRACED_CAPTURE) {
        y.ref = ad_analysis_input(
            a, (ad_body_port){.kind = AD_PORT_NUMBER, .which = traced.which, .active = true});
    } else if (traced.code == AD_TRACED_LOAD) {
        y.ref = ad_element_load(a, traced.which, x);
    } else if (traced.code == AD_TRACED_EXACT) {
        const ad_ref is_large = ad_emit_exceeds_exact_integers(a->builder, x[0].ref);
        a->inexact_integer =
            AD_EMIT_OP(a, OR, a->inexact_integer, AD_EMIT_OP(a, AND, x[1].ref, is_large));
    } else if (traced.code == AD_TRACED_TERM) {
        const ad_body_port term = {.kind = AD_PORT_TERM,
                                   .which = a->body->results++,
                                   .op = (ad_op)traced.which,
                                   .active = traced.which == AD_OP_ADD};
        ad_body_store(a->body, a->builder, term, x[0].ref, 0, 0);
    } else {
        ad_element_store(a, traced.which, x, traced.code == AD_TRACED_ADD);
    }
    return y;
}

/* The context of the translator's hooks. The arrays but `ops` are by node. */
typedef struct trace_walk {
    ad_analysis *analysis;
    const ad_traced_op *ops;
    const size_t *starts; /* where in `ops` its operands start; the node itself follows them */
    const bool *used;
    ad_body_value *values; /* those past the current node are scratch for its operands */
} trace_walk;

/* Operand k of the node, or the node itself if k is the number of its operands. */
static ad_traced_op traced_op(const ad_translator *t, uint64_t node, size_t k)
{
    const trace_walk *walk = t->context;
    return walk->ops[walk->starts[node] + k];
}

static ad_entry read_entry(const ad_translator *t, uint64_t node)
{
    const trace_walk *walk = t->context;
    const size_t count = walk->starts[node + 1] - walk->starts[node] - 1;
    return (ad_entry){.node = node, .code = (int)traced_op(t, node, count).code, .count = count};
}

static ad_operand read_operand(const ad_translator *t, const ad_entry *entry, size_t k)
{
    const ad_traced_op operand = traced_op(t, entry->node, k);
    return (ad_operand){.active = operand.code == AD_TRACED_NODE,
                        .node = operand.which,
                        .constant = operand.literal};
}

/* Truth values and exponents decide which code is written, so they become constants. Every other
 * literal is loaded from a port, so that bodies which differ in them share compiled code. */
static ad_ref translate_leaf(const ad_translator *t, const ad_entry *user, size_t k,
                             ad_operand operand)
{
    ad_analysis *a = ((const trace_walk *)t->context)->analysis;
    const ad_traced_op traced = traced_op(t, user->node, k);
    if (traced.code == AD_TRACED_NUMBER)
        return ad_analysis_input(a, (ad_body_port){.kind = AD_PORT_NUMBER, .which = traced.which});
    const bool is_last = k + 1 == user->count;
    const bool shapes_code =
        user->code == AD_OP_AND || user->code == AD_OP_OR ||
        (user->code == AD_OP_SELECT && k == 0) ||
        (is_last && (user->code == AD_OP_POWI || user->code == AD_TRACED_ASSIGN ||
                     user->code == AD_TRACED_ADD));
    return shapes_code ? ad_emit_constant(a->builder, operand.constant)
                       : ad_analysis_input(
                             a, (ad_body_port){.kind = AD_PORT_LITERAL, .value = operand.constant});
}

/* Pairs the operand's value in the IR with its affine function, if it is one. */
static ad_body_value operand_value(const trace_walk *walk, ad_traced_op operand, ad_ref ref)
{
    if (operand.code == AD_TRACED_NODE)
        return walk->values[operand.which];
    const double value = operand.literal;
    if (operand.code == AD_TRACED_LITERAL && fabs(value) < AD_EXACT_INTEGER_LIMIT &&
        value == floor(value))
        return (ad_body_value){.ref = ref, .is_affine = true, .affine.constant = (int64_t)value};
    return (ad_body_value){.ref = ref};
}

static ad_ref translate_node(const ad_translator *t, const ad_entry *entry, const ad_ref *operands)
{
    const trace_walk *walk = t->context;
    ad_analysis *a = walk->analysis;
    ad_body_value *x = walk->values + entry->node, y = {0};
    memset(x, 0, 3 * sizeof *x);
    for (size_t k = 0; k < entry->count; k++)
        x[k] = operand_value(walk, traced_op(t, entry->node, k), operands[k]);
    if (entry->code >= AD_FIRST_CLIENT_CODE) {
        /* A load that nothing uses must not keep other items from adding to the element. */
        if (entry->code != AD_TRACED_LOAD || walk->used[entry->node])
            y = translate_loop_node(a, traced_op(t, entry->node, entry->count), x);
    } else {
        const bool is_elementwise = entry->code < AD_OP_COUNT;
        if (is_elementwise)
            y = ad_affine_result(a, (ad_op)entry->code, x);
        if (!is_elementwise || !ad_compare_indices(a, (ad_op)entry->code, x, &y.ref))
            y.ref = ad_translate_operation(a->builder, entry, operands);
    }
    walk->values[entry->node] = y;
    return y.ref;
}

ad_status ad_analysis_translate(ad_analysis *a, const ad_trace *trace)
{
    const size_t length = trace->ops.count;
    AD_SCOPED size_t *starts = ad_array_new(length + 1, sizeof *starts);
    AD_SCOPED ad_body_value *values = ad_array_new(length + 3, sizeof *values);
    AD_SCOPED ad_ref *refs = ad_array_new(length, sizeof *refs);
    AD_SCOPED bool *used = ad_array_new(length, sizeof *used);
    if (!starts || !values || !refs || !used)
        return ad_fail_memory();
    size_t nodes = 0;
    for (size_t i = 0; i < length; i++)
        if (!ad_traced_is_operand(trace->ops.items[i]))
            starts[++nodes] = i + 1;
    trace_walk walk = {
        .analysis = a, .ops = trace->ops.items, .starts = starts, .used = used, .values = values};
    const ad_translator translator = {
        .builder = a->builder,
        .reader = &(ad_node_reader){.entry = read_entry, .operand = read_operand},
        .length = nodes,
        .refs = refs,
        .leaf = translate_leaf,
        .node = translate_node,
        .context = &walk};
    ad_translator_find_used(&translator, used);
    return ad_translate(&translator, NULL);
}
