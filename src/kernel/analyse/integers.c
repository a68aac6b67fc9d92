/* Keeps integers exact in a parallel loop's body (kernel/body.h), which computes in doubles, or
 * makes the loop fail with a *fault*, an error at run time.
 *
 * An int64 of 2^53 or more, called *large* here, may lose bits when it is loaded as a double. If it
 * only passes through selects into another int64 view, it is loaded again as raw bits, and the
 * store is split:
 *
 *     out[i] = c ? in[k] : -1     becomes     if (c) raw out[i] = raw in[k]
 *                                             if (!c) out[i] = -1
 *
 * Most other uses of it are a fault, if the outcome reaches a store or a term. A sum or product of
 * small integers that reaches 2^53 is still a good double. It is a fault only where its last unit
 * matters: in a remainder, or on its way to a view of integers.
 *
 * The pass is a forward dataflow analysis whose facts are themselves values of the code, since
 * selects make them differ between items. Those that are constant fold away, and those that no
 * store asks for are dropped, so a loop without integers pays nothing. */
#include "ir/integers.h"
#include "kernel/analyse/analysis.h"
#include "kernel/integers.h"

#include <float.h>

/* What is known of one value. The reference 0 means false. */
typedef struct facts {
    ad_ref is_copy;            /* whether the value is an element of an int64 view, unchanged */
    ad_ref raw;                /* if so, its bits */
    ad_ref from_integers;      /* whether it comes from integers, so its last unit matters */
    ad_ref rounded_load;       /* whether it was computed from an element that lost bits */
    ad_ref rounded_arithmetic; /* whether integer arithmetic reached 2^53 on the way to it */
    bool from_floats;          /* it may come from a floating view, so no unit is exact */
} facts;

typedef struct integer_pass {
    ad_analysis *analysis;
    ad_builder *builder;
    facts *of;                /* by instruction */
    ad_ref overflow, rounded; /* the item's faults */
} integer_pass;

/* Writes the test that the condition holds and the value is 2^53 or more in size. */
static ad_ref is_large_if(integer_pass *g, ad_ref condition, ad_ref value)
{
    return condition
               ? AD_EMIT_OP(g, AND, condition, ad_emit_exceeds_exact_integers(g->builder, value))
               : 0;
}

/* Whether the value, taken as a number, may differ from what exact loads would give. */
static ad_ref is_inexact(integer_pass *g, ad_ref value)
{
    return AD_EMIT_OP(g, OR, g->of[value].rounded_load,
                      is_large_if(g, g->of[value].is_copy, value));
}

static const ad_view *view_of(const integer_pass *g, ad_body_port port)
{
    return &g->analysis->views[g->analysis->body->accesses.items[port.which].slot];
}

static facts of_load(integer_pass *g, const ad_instr *load)
{
    const ad_analysis *a = g->analysis;
    ad_body_port port = ad_body_port_of(a->body, load);
    if (port.kind != AD_PORT_ELEMENT)
        return (facts){.from_integers = port.kind == AD_PORT_INDEX ? a->one : 0};
    const ad_view *view = view_of(g, port);
    facts y = {.from_integers = ad_holds_integers(view) ? a->one : 0,
               .rounded_load = g->of[load->args[AD_ROW]].rounded_load,
               .from_floats = !ad_holds_integers(view)};
    if (view->spec.type == AD_INT64) {
        port.raw = true;
        y.is_copy = a->one;
        y.raw = ad_body_load(a->body, g->builder, port, load->args[AD_ROW], load->args[AD_SKIP]);
    }
    return y;
}

static facts of_select(integer_pass *g, const ad_ref *args)
{
    const facts a = g->of[args[1]], b = g->of[args[2]];
    const ad_ref c = args[0], chosen = AD_EMIT_OP(g, SELECT, c, a.rounded_load, b.rounded_load);
    const ad_ref rounded_arithmetic =
        AD_EMIT_OP(g, SELECT, c, a.rounded_arithmetic, b.rounded_arithmetic);
    return (facts){.is_copy = AD_EMIT_OP(g, SELECT, c, a.is_copy, b.is_copy),
                   .raw = AD_EMIT_OP(g, SELECT, c, a.raw, b.raw),
                   .from_integers = AD_EMIT_OP(g, SELECT, c, a.from_integers, b.from_integers),
                   .rounded_load = AD_EMIT_OP(g, OR, g->of[c].rounded_load, chosen),
                   .rounded_arithmetic =
                       AD_EMIT_OP(g, OR, g->of[c].rounded_arithmetic, rounded_arithmetic),
                   .from_floats = a.from_floats || b.from_floats};
}

/* Whether a few roundings could have changed the order of the two. */
static ad_ref are_close(integer_pass *g, ad_ref a, ad_ref b)
{
    const ad_ref gap = AD_EMIT_OP(g, FABS, AD_EMIT_OP(g, SUB, a, b));
    const ad_ref units = ad_emit_constant(g->builder, 4 * DBL_EPSILON);
    return AD_EMIT_OP(g, LE, gap, AD_EMIT_OP(g, MUL, AD_EMIT_OP(g, FABS, a), units));
}

/* Whether the result depends on bits that one of the operands may have lost, if `lost` holds. */
static ad_ref depends_on_lost_bits(integer_pass *g, const ad_instr *instr, ad_ref y, ad_ref lost)
{
    const ad_op op = instr->op;
    /* Rounding keeps a zero. In a body, muladd occurs only in the row of an indirect access (see
     * body.h), and an index that large is out of range either way. */
    if (ad_op_has(op, AD_LOGICAL) || op == AD_OP_MULADD)
        return 0;
    /* It also keeps the order of two numbers, unless both are large and they are close. */
    if (lost && ad_op_has(op, AD_COMPARISON))
        return AD_EMIT_OP(g, AND,
                          is_large_if(g, is_large_if(g, lost, instr->args[0]), instr->args[1]),
                          are_close(g, instr->args[0], instr->args[1]));
    return op == AD_OP_FMIN || op == AD_OP_FMAX ? is_large_if(g, lost, y) : lost;
}

/* Whether the operation takes its operand k as a real number, as C does for t * 1e-9 or sqrt(t), so
 * that rounding it is right. */
static ad_ref takes_as_real(integer_pass *g, const ad_instr *instr, int k)
{
    const ad_op op = instr->op;
    if (op == AD_OP_SQRT || op == AD_OP_LOG || op == AD_OP_LOG2 || op == AD_OP_LOG10)
        return g->analysis->one;
    if (op != AD_OP_MUL)
        return 0;
    const ad_ref factor = instr->args[1 - k];
    return AD_EMIT_OP(g, NE, factor, AD_EMIT_OP(g, TRUNC, factor));
}

static bool can_grow(ad_op op)
{
    return op == AD_OP_ADD || op == AD_OP_SUB || op == AD_OP_MUL || op == AD_OP_FMA ||
           op == AD_OP_POW || op == AD_OP_POWI;
}

static facts of_operation(integer_pass *g, const ad_instr *instr, ad_ref y)
{
    const ad_op op = instr->op;
    if (op == AD_OP_SELECT)
        return of_select(g, instr->args);
    if (op == AD_OP_TRUNC || op == AD_OP_STOP_GRADIENT)
        return g->of[instr->args[0]];
    facts result = {0};
    ad_ref was_large = 0, was_rounded = 0;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const facts x = g->of[instr->args[k]];
        const ad_ref whole =
            x.is_copy ? AD_EMIT_OP(g, SELECT, takes_as_real(g, instr, k), 0, x.is_copy) : 0;
        was_large = AD_EMIT_OP(g, OR, was_large, is_large_if(g, whole, instr->args[k]));
        result.from_floats |= x.from_floats;
        was_rounded = AD_EMIT_OP(g, OR, was_rounded, x.rounded_arithmetic);
        result.from_integers = AD_EMIT_OP(g, OR, result.from_integers, x.from_integers);
        result.rounded_load = AD_EMIT_OP(g, OR, result.rounded_load, x.rounded_load);
    }
    result.rounded_load =
        AD_EMIT_OP(g, OR, result.rounded_load, depends_on_lost_bits(g, instr, y, was_large));
    result.rounded_arithmetic = depends_on_lost_bits(g, instr, y, was_rounded);
    if (can_grow(op) && !result.from_floats)
        result.rounded_arithmetic =
            AD_EMIT_OP(g, OR, result.rounded_arithmetic, is_large_if(g, result.from_integers, y));
    if (op == AD_OP_FMOD || op == AD_OP_REMAINDER)
        result.rounded_load = AD_EMIT_OP(g, OR, result.rounded_load, was_rounded);
    return result;
}

/* Adds to a fault the case that both `where` and the condition hold. */
static void fault_if(integer_pass *g, ad_ref *fault, ad_ref where, ad_ref condition)
{
    *fault = AD_EMIT_OP(g, OR, *fault, AD_EMIT_OP(g, AND, where, condition));
}

/* Replaces a store by a dead constant. It is written again at the end of the code, since its new
 * operands come after its old position. */
static void drop_store(integer_pass *g, ad_ref at)
{
    g->builder->ir.code.items[at] = (ad_instr){.kind = AD_CONSTANT};
}

/* Splits an assignment to an int64 view into one of raw bits and one that converts a double.
 * Returns the condition of the latter. */
static ad_ref split_store(integer_pass *g, ad_ref at, ad_body_port port, ad_ref done)
{
    const ad_instr store = *ad_builder_at(g->builder, at);
    const facts value = g->of[store.args[AD_VALUE]];
    if (!value.is_copy)
        return done;
    const ad_ref copies = AD_EMIT_OP(g, AND, done, value.is_copy);
    const ad_ref converts = AD_EMIT_OP(g, AND, done, AD_EMIT_OP(g, NOT, value.is_copy));
    drop_store(g, at);
    ad_body_store(g->analysis->body, g->builder, port, store.args[AD_VALUE], store.args[AD_ROW],
                  AD_EMIT_OP(g, NOT, converts));
    port.raw = true;
    ad_body_store(g->analysis->body, g->builder, port, value.raw, store.args[AD_ROW],
                  AD_EMIT_OP(g, NOT, copies));
    return converts;
}

/* Splits an addition into two, of the term's upper and lower bits. A sum may pass 2^53 on the way
 * to a small total, but the sums of the two parts are exact. */
static void split_addition(integer_pass *g, ad_ref at, ad_body_port port)
{
    ad_body *body = g->analysis->body;
    const ad_instr store = *ad_builder_at(g->builder, at);
    const ad_ref value = store.args[AD_VALUE], row = store.args[AD_ROW], skip = store.args[AD_SKIP];
    const ad_ref unit = ad_emit_constant(g->builder, AD_INTEGER_SPLIT);
    const ad_ref units = AD_EMIT_OP(g, TRUNC, AD_EMIT_OP(g, DIV, value, unit));
    const ad_ref high = AD_EMIT_OP(g, MUL, units, unit);
    if (!high)
        return;
    drop_store(g, at);
    ad_body_store(body, g->builder, port, AD_EMIT_OP(g, SUB, value, high), row, skip);
    port.which = ad_body_add_access(body, g->builder, body->accesses.items[port.which]);
    port.high = true;
    ad_body_store(body, g->builder, port, high, row,
                  AD_EMIT_OP(g, OR, skip, AD_EMIT_OP(g, NOT, high)));
}

/* Adds the faults that one store can commit, and splits it if need be. */
static void check_store(integer_pass *g, ad_ref at)
{
    const ad_analysis *a = g->analysis;
    const ad_instr store = *ad_builder_at(g->builder, at);
    const ad_body_port port = ad_body_port_of(a->body, &store);
    const ad_ref value = store.args[AD_VALUE], done = AD_EMIT_OP(g, NOT, store.args[AD_SKIP]);
    if (port.kind == AD_PORT_TERM)
        fault_if(g, &g->rounded, a->one, is_inexact(g, value));
    if (!ad_body_port_is_access(port))
        return;
    const ad_view *view = view_of(g, port);
    fault_if(g, &g->rounded, a->one, g->of[a->elements.items[port.which].written].rounded_load);
    fault_if(g, &g->rounded, done, g->of[store.args[AD_ROW]].rounded_load);
    if (ad_holds_integers(view))
        fault_if(g, &g->rounded, done, g->of[value].rounded_arithmetic);
    if (view->spec.type == AD_INT64 && port.kind == AD_PORT_ASSIGN) {
        const ad_ref converts = split_store(g, at, port, done);
        fault_if(g, &g->overflow, converts, ad_emit_overflows(g->builder, value, AD_INT64));
        fault_if(g, &g->rounded, converts, is_large_if(g, g->of[value].from_integers, value));
        fault_if(g, &g->rounded, done, g->of[value].rounded_load);
        return;
    }
    fault_if(g, &g->rounded, done, is_inexact(g, value));
    /* Whether the total of additions fits is checked where it is formed, in bind/stores.c. */
    if (ad_holds_integers(view) && port.kind == AD_PORT_ADD)
        fault_if(g, &g->rounded, done, ad_emit_exceeds_exact_integers(g->builder, value));
    if (ad_holds_integers(view))
        fault_if(g, &g->overflow, done,
                 ad_emit_overflows(g->builder, value,
                                   port.kind == AD_PORT_ADD ? AD_INT64 : view->spec.type));
    if (port.kind == AD_PORT_ADD &&
        (view->spec.type == AD_INT64 || (view->spec.type == AD_INT32 && g->of[value].is_copy)))
        split_addition(g, at, port);
}

static bool uses_integers(const ad_analysis *a)
{
    for (size_t k = 0; k < a->body->accesses.count; k++)
        if (ad_holds_integers(&a->views[a->body->accesses.items[k].slot]))
            return true;
    return false;
}

ad_status ad_analysis_check_integers(ad_analysis *a)
{
    const ad_ref length = (ad_ref)a->builder->ir.code.count;
    AD_SCOPED facts *of = ad_array_new(length, sizeof *of);
    if (!of)
        return ad_fail_memory();
    integer_pass g = {
        .analysis = a, .builder = a->builder, .of = of, .rounded = a->inexact_integer};
    const bool follows_values = uses_integers(a);
    for (ad_ref i = 1; i < length && a->builder->status == AD_OK; i++) {
        const ad_instr instr = *ad_builder_at(a->builder, i);
        if (instr.kind == AD_STORE)
            check_store(&g, i);
        else if (follows_values && instr.kind == AD_LOAD)
            of[i] = of_load(&g, &instr);
        else if (follows_values && instr.kind == AD_APPLY)
            of[i] = of_operation(&g, &instr, i);
    }
    ad_analysis_add_fault(a, AD_FAULT_INTEGER, g.overflow);
    ad_analysis_add_fault(a, AD_FAULT_ROUNDED, g.rounded);
    return a->builder->status;
}
