/* Translates the trace of a parallel loop (kernel/loop.h) to raw code (raw.h), as a client of
 * ir/from_tape/translate.h. That translator writes the arithmetic, the regions and the tables. This
 * file reads the trace for it, and handles the nodes that only a loop has:
 *
 *     n0 = index 0                      v1 = load indices[0]
 *     n1 = n0, 1, add           =>      v2 = load literals[2]
 *     n2 = n1, load slot 0              v3 = add v1, v2
 *                                       v4 = load subscripts, row v3
 *                                       v5 = load slot 0, row v4 */
#include "ir/from_tape/translate.h"
#include "kernel/analyse/raw.h"

_Static_assert((int)AD_TRACED_INDEX >= (int)AD_FIRST_CLIENT_CODE,
               "the loop's nodes have codes of their own");

/* The context of the translator's hooks. */
typedef struct trace_walk {
    const ad_trace *trace;
    const size_t *starts; /* by node: where in the ops its operands start; it follows them itself */
    const ad_ref *captures;
    bool for_rolling;
} trace_walk;

/* Operand k of the node, or the node itself if k is the number of its operands. */
static ad_traced_op traced_op(const ad_translator *t, uint64_t node, size_t k)
{
    const trace_walk *walk = t->context;
    return walk->trace->ops.items[walk->starts[node] + k];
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

static ad_ref load(ad_builder *builder, uint32_t port, size_t column)
{
    return ad_emit(builder, (ad_instr){.kind = AD_LOAD, .port = port, .column = (uint32_t)column});
}

/* Truth values and exponents decide which code is written, so they always become constants. */
static ad_ref translate_leaf(const ad_translator *t, const ad_entry *user, size_t k,
                             ad_operand operand)
{
    const trace_walk *walk = t->context;
    const ad_traced_op traced = traced_op(t, user->node, k);
    if (traced.code == AD_TRACED_NUMBER)
        return load(t->builder, AD_RAW_NUMBERS, traced.which);
    const bool is_last = k + 1 == user->count;
    const bool shapes_code =
        user->code == AD_OP_AND || user->code == AD_OP_OR ||
        (user->code == AD_OP_SELECT && k == 0) ||
        (is_last && (user->code == AD_OP_POWI || user->code == AD_TRACED_ASSIGN ||
                     user->code == AD_TRACED_ADD));
    return shapes_code || walk->for_rolling
               ? ad_emit_constant(t->builder, operand.constant)
               : load(t->builder, AD_RAW_LITERALS, walk->starts[user->node] + k);
}

/* The operands are the indices, and for a store then the value and the condition. */
static ad_ref translate_access(const ad_translator *t, ad_traced_op traced, const ad_ref *operands)
{
    const trace_walk *walk = t->context;
    const int rank = walk->trace->views.items[traced.which].spec.rank;
    ad_ref list = AD_REF_ZERO;
    for (int v = 0; v < rank; v++)
        list = ad_emit(t->builder, (ad_instr){.kind = AD_LOAD,
                                              .args = {[AD_ROW] = operands[v], [AD_SKIP] = list},
                                              .port = AD_RAW_SUBSCRIPTS});
    ad_instr access = {
        .kind = AD_LOAD, .args = {[AD_ROW] = list}, .port = AD_RAW_VIEWS + traced.which};
    if (traced.code != AD_TRACED_LOAD) {
        access.kind = AD_STORE;
        access.column = traced.code == AD_TRACED_ADD ? AD_RAW_ADDS : AD_RAW_ASSIGNS;
        access.args[AD_VALUE] = operands[rank];
        access.args[AD_SKIP] = ad_emit_unary(t->builder, AD_OP_NOT, operands[rank + 1]);
    }
    return ad_emit(t->builder, access);
}

static ad_ref translate_node(const ad_translator *t, const ad_entry *entry, const ad_ref *operands)
{
    const trace_walk *walk = t->context;
    const ad_traced_op traced = traced_op(t, entry->node, entry->count);
    ad_instr store = {.kind = AD_STORE, .args = {operands[0]}};
    switch (traced.code) {
    case AD_TRACED_INDEX:
        return load(t->builder, AD_RAW_INDICES, traced.which);
    case AD_TRACED_CAPTURE:
        return walk->captures[traced.which];
    case AD_TRACED_CONSTANT:
        return load(t->builder, AD_RAW_NUMBERS, traced.which);
    case AD_TRACED_LOAD:
    case AD_TRACED_ASSIGN:
    case AD_TRACED_ADD:
        return translate_access(t, traced, operands);
    case AD_TRACED_EXACT:
        store.port = AD_RAW_EXACT;
        store.args[AD_SKIP] = ad_emit_unary(t->builder, AD_OP_NOT, operands[1]);
        return ad_emit(t->builder, store);
    case AD_TRACED_TERM:
        store.port = AD_RAW_TERMS;
        store.column = traced.which;
        return ad_emit(t->builder, store);
    default:
        return ad_translate_operation(t->builder, entry, operands);
    }
}

/* A port that is `rewritten` keeps its loads apart and in order. */
static void declare_ports(const ad_trace *trace, ad_builder *builder)
{
    const ad_port ports[AD_RAW_VIEWS] = {
        [AD_RAW_INDICES] = {.width = (uint32_t)trace->rank},
        [AD_RAW_NUMBERS] = {.width = ad_trace_first_capture(trace)},
        [AD_RAW_CAPTURES] = {.width = (uint32_t)trace->captures.count},
        [AD_RAW_LITERALS] = {.width = (uint32_t)trace->ops.count},
        [AD_RAW_SUBSCRIPTS] = {.width = 1, .rewritten = true},
        [AD_RAW_TERMS] = {.width = (uint32_t)trace->terms},
        [AD_RAW_EXACT] = {.width = 1, .rewritten = true}};
    for (size_t p = 0; p < AD_RAW_VIEWS; p++)
        ad_builder_add_port(builder, ports[p]);
    for (size_t v = 0; v < trace->views.count; v++)
        ad_builder_add_port(builder, (ad_port){.width = AD_RAW_ADDS + 1, .rewritten = true});
}

/* Captures are loaded first, since the adjoint of each must be summed outside all regions. */
static void load_captures(const ad_trace *trace, ad_builder *builder, ad_ref *captures)
{
    for (const ad_traced_op *op = trace->ops.items; op < trace->ops.items + trace->ops.count;
         op++) {
        if (op->code != AD_TRACED_CAPTURE || captures[op->which])
            continue;
        captures[op->which] = load(builder, AD_RAW_CAPTURES, op->which);
        if (op->literal != 0)
            captures[op->which] = ad_emit_binary(builder, AD_OP_SINGULAR_IF, captures[op->which],
                                                 ad_emit_constant(builder, 1));
    }
}

ad_status ad_trace_to_raw(const ad_trace *trace, bool for_rolling, ad_ir *raw)
{
    const size_t length = trace->ops.count;
    AD_SCOPED size_t *starts = ad_array_new(length + 1, sizeof *starts);
    AD_SCOPED ad_ref *refs = ad_array_new(length, sizeof *refs);
    AD_SCOPED ad_ref *captures = ad_array_new(trace->captures.count, sizeof *captures);
    if (!starts || !refs || !captures)
        return ad_fail_memory();
    size_t nodes = 0;
    for (size_t i = 0; i < length; i++)
        if (!ad_traced_is_operand(trace->ops.items[i]))
            starts[++nodes] = i + 1;
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.keep_duplicates = for_rolling;
    builder.tables = AD_TABLES_IN_BODY;
    declare_ports(trace, &builder);
    load_captures(trace, &builder, captures);
    trace_walk walk = {
        .trace = trace, .starts = starts, .captures = captures, .for_rolling = for_rolling};
    const ad_translator translator = {
        .builder = &builder,
        .reader = &(ad_node_reader){.entry = read_entry, .operand = read_operand},
        .length = nodes,
        .refs = refs,
        .leaf = translate_leaf,
        .node = translate_node,
        .context = &walk};
    AD_TRY(ad_translate(&translator, NULL));
    return ad_builder_finish(&builder, "translate_body", raw);
}
