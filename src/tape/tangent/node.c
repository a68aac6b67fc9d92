/* The tangents of one node. Forward mode on the tape has no derivative rules of its own. Instead
 * the node is translated to IR, the tangent pass runs over that, and the new instructions are
 * recorded:
 *
 *     node          IR after the tangent pass      recorded
 *     y = sin(x)    v1 = load x                    c = cos(x)
 *                   v2 = load dx                   dy = c * dx
 *                   v3 = sin(v1)
 *                   v4 = cos(v1)
 *                   v5 = v4 * v2 */
#include "tape/tangent/node.h"

#include "ir/from_tape/translate.h"
#include "ir/liveness.h"
#include "ir/passes/tangent/tangent.h"
#include "ir/verify.h"
#include "ops/scalar.h"
#include "ops/singular.h"
#include "tape/record.h"
#include "tape/singular.h"
#include "tape/tangent/table.h"

#include <adtape/branch.h>

/* Port 0 holds the operands, and port d their tangents in direction d - 1. The value is stored to
 * the port after those. */
typedef struct operands {
    const ad_dual *x;
    size_t k;
    ad_ref *results;
} operands;

static ad_real loaded(const operands *o, uint32_t port, uint32_t column)
{
    return port ? o->x[column].tangents[port - 1] : o->x[column].value;
}

/* A constant goes into the code as such, so that the builder can fold it. */
static ad_ref load(ad_builder *builder, const operands *o, uint32_t port, uint32_t column)
{
    const ad_real x = loaded(o, port, column);
    return x.id_ ? ad_emit(builder, (ad_instr){.kind = AD_LOAD, .port = port, .column = column})
                 : ad_emit_constant(builder, x.value_);
}

/* This and the next two functions are the tangent pass's ad_tangent_callbacks. */
static bool is_wanted(const ad_instr *store, const void *context)
{
    (void)store, (void)context;
    return true;
}

static void seed(ad_builder *builder, const ad_instr *instr, ad_tangents *tangents,
                 const void *context)
{
    const operands *o = context;
    for (uint32_t d = 0; o->x[instr->column].tangents && d < o->k; d++)
        ad_tangents_push(builder, tangents, d,
                         (ad_term){load(builder, o, d + 1, instr->column), false});
}

static void sink(ad_builder *builder, const ad_instr *store, const ad_tangents *tangents,
                 const void *context)
{
    const operands *o = context;
    (void)store;
    for (size_t t = 0; t < tangents->count; t++)
        o->results[tangents->items[t].direction] = ad_term_value(builder, tangents->items[t].term);
}

/* This runs for every node, and only the verifier reads the declarations. */
static void declare_ports(const ad_entry *entry, const operands *o, ad_builder *builder)
{
    for (size_t p = 0; ad_ir_verifying() && p < o->k + 2; p++)
        ad_builder_add_port(builder, (ad_port){.width = (uint32_t)entry->count});
}

/* Writes a function that loads the node's operands and stores its value. */
static ad_status write_function(const ad_entry *entry, const operands *o, ad_builder *builder)
{
    AD_SCOPED ad_ref *x = ad_array_new(AD_MAX(entry->count, 3), sizeof *x);
    if (!x)
        return ad_fail_memory();
    for (uint32_t k = 0; k < entry->count; k++)
        x[k] = load(builder, o, 0, k);
    const ad_ref y = ad_translate_operation(builder, entry, x);
    ad_emit(builder, (ad_instr){.kind = AD_STORE, .args = {y}, .port = (uint32_t)o->k + 1});
    return builder->status;
}

static ad_real record_slopes(ad_op op, const ad_real *x, double y, const double *slopes)
{
    if (!(x[0].id_ | x[1].id_ | x[2].id_))
        return ad_const(y);
    const ad_real node = ad_ops[op].arity < 3
                             ? ad_record_((int)op, y, x[0], slopes[0], x[1], slopes[1])
                             : ad_record_node((int)op, y, &(ad_operands){x, 3}, 1, slopes);
    return ad_singular_check(node, slopes, 3);
}

/* Records any row of the table of operations, including those that have no public function. */
static ad_real record(ad_op op, const ad_real *x)
{
    const double a = x[0].value_, b = x[1].value_, c = x[2].value_, y = ad_op_value(op, a, b, c);
#define PRIMITIVE(NAME, name, shape, cost, flags, value, ...)                                      \
    if (op == AD_OP_##NAME)                                                                        \
        return record_slopes(op, x, y, (double[]){__VA_ARGS__});
#define COMPOSITE PRIMITIVE
#include "ops/table.def"
    return ad_const(y);
}

/* Runs the code on the tape, as far as the tangents need it. The value that it stores is not
 * recorded again, since it is y. */
static ad_status record_code(ad_ir *ir, const operands *o, ad_real y, ad_real *tangents)
{
    ad_instr *code = ir->code.items;
    AD_SCOPED ad_real *values = ad_array_new(ir->code.count, sizeof *values);
    AD_SCOPED bool *needed = ad_array_new(ir->code.count, sizeof *needed);
    if (!values || !needed)
        return ad_fail_memory();
    for (size_t d = 0; d < o->k; d++)
        needed[o->results[d]] = true;
    ad_ref stored = 0;
    for (ad_ref i = 1; i < ir->code.count; i++)
        if (code[i].kind == AD_STORE)
            stored = code[i].args[AD_VALUE];
    /* Cutting y from its operands keeps the steps that computed it from being needed. */
    memset(code[stored].args, 0, sizeof code[stored].args);
    AD_TRY(ad_ir_mark_needed(ir, needed));
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_ref *args = code[i].args;
        if (code[i].kind == AD_CONSTANT)
            values[i] = ad_const(code[i].constant);
        else if (code[i].kind == AD_LOAD)
            values[i] = loaded(o, code[i].port, code[i].column);
        else if (i == stored)
            values[i] = y;
        else if (needed[i])
            values[i] =
                record(code[i].op, (ad_real[]){values[args[0]], values[args[1]], values[args[2]]});
    }
    for (size_t d = 0; d < o->k; d++)
        tangents[d] = values[o->results[d]];
    return ad_record_check();
}

/* The tangent of a select is recorded as a select. In a parallel loop's body, that keeps the loads
 * on its unused side masked. */
static ad_status record_selects(const ad_dual *x, size_t k, ad_real *tangents)
{
    for (size_t d = 0; d < k; d++) {
        const ad_real a = x[1].tangents ? x[1].tangents[d] : ad_const(0);
        const ad_real b = x[2].tangents ? x[2].tangents[d] : ad_const(0);
        tangents[d] = a.id_ == b.id_ && a.value_ == b.value_ ? a : ad_select(x[0].value, a, b);
    }
    return ad_record_check();
}

/* The chain rule gives cbrt(x^3) the tangent 0 at 0, which is wrong. The tape has listed such roots
 * (see tape/singular.h), and this makes their tangents NaN in each direction that moves x. */
static ad_status poison_undone_zeros(uint64_t node, ad_real y, size_t k, ad_real *tangents)
{
    const ad_tape *tape = ad_tape_current();
    for (size_t i = ad_singular_count_before(tape, node + 1);
         i-- > 0 && tape->singular.items[i].node == node;) {
        if (!tape->singular.items[i].is_indirect)
            continue;
        const ad_real base = ad_make_real_(0, y.id_ - node + tape->singular.items[i].operand);
        ad_real moves[AD_MAX_TANGENTS];
        size_t count;
        AD_TRY(ad_tangents_of(base, moves, &count));
        for (size_t d = 0; d < AD_MIN(count, k); d++)
            tangents[d] = ad_select(ad_and(ad_not(ad_or(base, y)), moves[d]), NAN, tangents[d]);
    }
    return ad_record_check();
}

ad_status ad_record_tangents(const ad_entry *entry, ad_real y, const ad_dual *x, size_t k,
                             ad_real *tangents)
{
    if (entry->code == AD_OP_SELECT)
        return record_selects(x, k, tangents);
    ad_ref results[AD_MAX_TANGENTS] = {0};
    const operands o = {.x = x, .k = k, .results = results};
    AD_SCOPED_BUILDER function = ad_builder_new(NULL);
    AD_SCOPED_BUILDER derivative = ad_builder_new(NULL);
    declare_ports(entry, &o, &function);
    declare_ports(entry, &o, &derivative);
    AD_TRY(write_function(entry, &o, &function));
    /* The operands' tangents may have come through any root. */
    const ad_tangent_callbacks callbacks = {.is_wanted = is_wanted,
                                            .seed = seed,
                                            .sink = sink,
                                            .context = &o,
                                            .singularities = AD_BRANCH_POINT | AD_QUANTILE};
    AD_TRY(ad_emit_tangents(&derivative, &function.ir, &callbacks));
    /* This code is not dumped, since that would make a file for every node. */
    if (ad_ir_verifying())
        AD_TRY(ad_ir_verify(&derivative.ir, "tangent of a node"));
    AD_TRY(record_code(&derivative.ir, &o, y, tangents));
    return poison_undone_zeros(entry->node, y, k, tangents);
}
