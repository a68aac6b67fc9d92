/* Keeps integers exact in a parallel loop's body (kernel/body.h), which computes in doubles, or
 * makes the loop fail with a *fault*, an error at run time.
 *
 * An int64 of 2^53 or more, called *large* here, may lose bits when it is loaded as a double. If it
 * only passes through selects into another int64 view, it is loaded as an integer, and the
 * store is split:
 *
 *     out[i] = c ? in[k] : -1     becomes     if (c) out[i] = in[k], as integers
 *                                             if (!c) out[i] = -1
 *
 * Most other uses of it are a fault, if the outcome reaches a store or a term. A sum or product of
 * small integers that reaches 2^53 is still a good double. It is a fault only where its last unit
 * matters: in a remainder, or on its way to a view of integers.
 *
 * The pass is a forward dataflow analysis whose facts are themselves values of the code
 * (kernel/shadows.h), since selects make them differ between items. Those that are constant fold
 * away, and those that no store asks for are dropped, so a loop without integers pays nothing. */
#include "ir/integers.h"
#include "kernel/analyse/analysis.h"
#include "kernel/integers.h"
#include "kernel/shadows.h"

#include <float.h>
#include <string.h>

/* The shadows of a value. */
enum {
    IS_COPY,           /* whether the value is an element of an int64 view, unchanged */
    INTEGER,           /* if so, that integer */
    FROM_INTEGERS,     /* whether it comes from integers, so its last unit matters */
    ROUNDED_LOAD,      /* whether it was computed from an element that lost bits */
    ROUNDED_ARITHMETIC /* whether integer arithmetic reached 2^53 on the way to it */
};

/* The flags of the item, which are its faults. */
enum {
    OVERFLOWS,
    ROUNDS
};

typedef struct integer_pass {
    ad_analysis *analysis;
    ad_builder *builder;
    ad_shadows *s;
    bool *from_floats; /* by instruction: it may come from a floating view, so no unit is exact */
} integer_pass;

static ad_ref either(const integer_pass *g, ad_ref a, ad_ref b)
{
    return ad_emit_either(g->builder, a, b);
}

/* Writes the test that the condition holds and the value is 2^53 or more in size. */
static ad_ref is_large_if(integer_pass *g, ad_ref condition, ad_ref value)
{
    return condition
               ? AD_EMIT_OP(g, AND, condition, ad_emit_exceeds_exact_integers(g->builder, value))
               : 0;
}

/* Whether a value of the old code, taken as a number, may differ from what exact loads give. */
static ad_ref is_inexact(integer_pass *g, ad_ref value)
{
    const ad_ref *x = g->s->of[value];
    return either(g, x[ROUNDED_LOAD], is_large_if(g, x[IS_COPY], g->s->names[value]));
}

static const ad_view *view_of(const integer_pass *g, ad_body_port port)
{
    return &g->analysis->views[g->analysis->body->accesses.items[port.which].slot];
}

static void follow_load(integer_pass *g, ad_ref i)
{
    const ad_analysis *a = g->analysis;
    const ad_instr *load = &g->s->source->code.items[i];
    ad_ref *y = g->s->of[i];
    ad_body_port port = ad_body_port_of(a->body, load);
    y[FROM_INTEGERS] = port.kind == AD_PORT_INDEX ? a->one : 0;
    if (port.kind != AD_PORT_ELEMENT)
        return;
    const ad_view *view = view_of(g, port);
    y[FROM_INTEGERS] = ad_holds_integers(view) ? a->one : 0;
    y[ROUNDED_LOAD] = g->s->of[load->args[AD_ROW]][ROUNDED_LOAD];
    g->from_floats[i] = !ad_holds_integers(view);
    if (view->spec.type == AD_INT64 && !port.integer) {
        port.integer = true;
        y[IS_COPY] = a->one;
        y[INTEGER] = ad_body_load(a->body, g->builder, port, g->s->names[load->args[AD_ROW]],
                                  g->s->names[load->args[AD_SKIP]]);
    }
}

static void follow_select(integer_pass *g, ad_ref i)
{
    const ad_ref *args = g->s->source->code.items[i].args, condition = g->s->names[args[0]];
    const ad_ref *c = g->s->of[args[0]], *a = g->s->of[args[1]], *b = g->s->of[args[2]];
    ad_ref *y = g->s->of[i];
    for (int k = 0; k < AD_MAX_SHADOWS; k++)
        y[k] = k == INTEGER ? ad_emit_integer_op(g->builder, AD_INT_SELECT, condition, a[k], b[k])
                            : AD_EMIT_OP(g, SELECT, condition, a[k], b[k]);
    y[ROUNDED_LOAD] = either(g, c[ROUNDED_LOAD], y[ROUNDED_LOAD]);
    y[ROUNDED_ARITHMETIC] = either(g, c[ROUNDED_ARITHMETIC], y[ROUNDED_ARITHMETIC]);
    g->from_floats[i] = g->from_floats[args[1]] || g->from_floats[args[2]];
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
    /* Rounding keeps a zero. */
    if (ad_op_has(op, AD_LOGICAL))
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

static void follow_operation(integer_pass *g, ad_ref i)
{
    const ad_instr *old = &g->s->source->code.items[i];
    const ad_instr instr = ad_instr_renamed(*old, g->s->names);
    const ad_op op = instr.op;
    const ad_ref value = g->s->names[i];
    ad_ref *y = g->s->of[i], was_large = 0, was_rounded = 0;
    if (op == AD_OP_TRUNC || op == AD_OP_STOP_GRADIENT) {
        memcpy(y, g->s->of[old->args[0]], sizeof *g->s->of);
        g->from_floats[i] = g->from_floats[old->args[0]];
        return;
    }
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_ref *x = g->s->of[old->args[k]];
        const ad_ref whole =
            x[IS_COPY] ? AD_EMIT_OP(g, SELECT, takes_as_real(g, &instr, k), 0, x[IS_COPY]) : 0;
        was_large = either(g, was_large, is_large_if(g, whole, instr.args[k]));
        was_rounded = either(g, was_rounded, x[ROUNDED_ARITHMETIC]);
        g->from_floats[i] |= g->from_floats[old->args[k]];
        y[FROM_INTEGERS] = either(g, y[FROM_INTEGERS], x[FROM_INTEGERS]);
        y[ROUNDED_LOAD] = either(g, y[ROUNDED_LOAD], x[ROUNDED_LOAD]);
    }
    y[ROUNDED_LOAD] = either(g, y[ROUNDED_LOAD], depends_on_lost_bits(g, &instr, value, was_large));
    y[ROUNDED_ARITHMETIC] = depends_on_lost_bits(g, &instr, value, was_rounded);
    if (can_grow(op) && !g->from_floats[i])
        y[ROUNDED_ARITHMETIC] =
            either(g, y[ROUNDED_ARITHMETIC], is_large_if(g, y[FROM_INTEGERS], value));
    if (op == AD_OP_FMOD || op == AD_OP_REMAINDER)
        y[ROUNDED_LOAD] = either(g, y[ROUNDED_LOAD], was_rounded);
}

/* An operation on integers is exact, and a large one that becomes an index is out of range whether
 * or not it was rounded. */
static void follow_index(integer_pass *g, ad_ref i)
{
    const ad_instr *instr = &g->s->source->code.items[i];
    ad_ref *y = g->s->of[i];
    if (instr->kind == AD_INTEGER)
        y[FROM_INTEGERS] = g->analysis->one;
    for (int k = instr->kind == AD_GET; k < AD_MAX_OPERANDS; k++)
        y[ROUNDED_LOAD] = either(g, y[ROUNDED_LOAD], g->s->of[instr->args[k]][ROUNDED_LOAD]);
}

/* Raises a flag where both `where` and the condition hold. */
static void fault_if(integer_pass *g, int flag, ad_ref where, ad_ref condition)
{
    ad_shadows_raise(g->s, flag, AD_EMIT_OP(g, AND, where, condition));
}

/* Writes an assignment to an int64 view as one of an integer and one that converts a double.
 * Returns the condition of the latter. */
static ad_ref split_store(integer_pass *g, const ad_instr *store, ad_body_port port,
                          const ad_ref *facts)
{
    const ad_ref done = AD_EMIT_OP(g, NOT, store->args[AD_SKIP]);
    const ad_ref copies = AD_EMIT_OP(g, AND, done, facts[IS_COPY]);
    const ad_ref converts = AD_EMIT_OP(g, AND, done, AD_EMIT_OP(g, NOT, facts[IS_COPY]));
    ad_body_store(g->analysis->body, g->builder, port, store->args[AD_VALUE], store->args[AD_ROW],
                  AD_EMIT_OP(g, NOT, converts));
    port.integer = true;
    if (copies)
        ad_body_store(g->analysis->body, g->builder, port, facts[INTEGER], store->args[AD_ROW],
                      AD_EMIT_OP(g, NOT, copies));
    return converts;
}

/* Writes an addition as two, of the term's upper and lower bits. A sum may pass 2^53 on the way to
 * a small total, but the sums of the two parts are exact. */
static void split_addition(integer_pass *g, const ad_instr *store, ad_body_port port)
{
    ad_body *body = g->analysis->body;
    const ad_ref value = store->args[AD_VALUE], row = store->args[AD_ROW];
    const ad_ref skip = store->args[AD_SKIP], unit = ad_emit_constant(g->builder, AD_INTEGER_SPLIT);
    const ad_ref units = AD_EMIT_OP(g, TRUNC, AD_EMIT_OP(g, DIV, value, unit));
    const ad_ref high = AD_EMIT_OP(g, MUL, units, unit);
    ad_body_store(body, g->builder, port, AD_EMIT_OP(g, SUB, value, high), row, skip);
    if (!high)
        return;
    port.which = ad_body_add_access(body, g->builder, body->accesses.items[port.which]);
    port.high = true;
    ad_body_store(body, g->builder, port, high, row,
                  AD_EMIT_OP(g, OR, skip, AD_EMIT_OP(g, NOT, high)));
}

/* Adds the faults that a store to a view can commit, and copies it, split if need be. */
static void copy_store(integer_pass *g, ad_ref i, ad_body_port port)
{
    const ad_analysis *a = g->analysis;
    const ad_instr *old = &g->s->source->code.items[i], store = ad_instr_renamed(*old, g->s->names);
    const ad_ref value = store.args[AD_VALUE], done = AD_EMIT_OP(g, NOT, store.args[AD_SKIP]);
    const ad_ref *facts = g->s->of[old->args[AD_VALUE]];
    const ad_view *view = view_of(g, port);
    fault_if(g, ROUNDS, a->one, g->s->of[a->elements.items[port.which].written][ROUNDED_LOAD]);
    fault_if(g, ROUNDS, done, g->s->of[old->args[AD_ROW]][ROUNDED_LOAD]);
    if (ad_holds_integers(view))
        fault_if(g, ROUNDS, done, facts[ROUNDED_ARITHMETIC]);
    if (view->spec.type == AD_INT64 && port.kind == AD_PORT_ASSIGN) {
        const ad_ref converts = split_store(g, &store, port, facts);
        fault_if(g, OVERFLOWS, converts, ad_emit_overflows(g->builder, value, AD_INT64));
        fault_if(g, ROUNDS, converts, is_large_if(g, facts[FROM_INTEGERS], value));
        fault_if(g, ROUNDS, done, facts[ROUNDED_LOAD]);
        return;
    }
    fault_if(g, ROUNDS, done, is_inexact(g, old->args[AD_VALUE]));
    /* Whether the total of additions fits is checked where it is formed, in bind/stores.c. */
    if (ad_holds_integers(view) && port.kind == AD_PORT_ADD)
        fault_if(g, ROUNDS, done, ad_emit_exceeds_exact_integers(g->builder, value));
    if (ad_holds_integers(view))
        fault_if(g, OVERFLOWS, done,
                 ad_emit_overflows(g->builder, value,
                                   port.kind == AD_PORT_ADD ? AD_INT64 : view->spec.type));
    if (port.kind == AD_PORT_ADD &&
        (view->spec.type == AD_INT64 || (view->spec.type == AD_INT32 && facts[IS_COPY])))
        split_addition(g, &store, port);
    else
        ad_shadows_copy(g->s, i);
}

/* Adds the fault for a bound, a condition or an index of a write that comes from lost bits. An
 * array holds doubles, so a large integer loses its bits there. */
static void check_control(integer_pass *g, ad_ref i)
{
    const ad_instr *instr = &g->s->source->code.items[i];
    if (ad_instr_has(instr, AD_WRITES_ARRAY)) {
        ad_shadows_raise(g->s, ROUNDS, g->s->of[instr->args[AD_THE_INDEX]][ROUNDED_LOAD]);
        g->s->of[i][ROUNDED_LOAD] = is_inexact(g, instr->args[AD_THE_ELEMENT]);
        g->from_floats[instr->args[AD_THE_ARRAY]] |= g->from_floats[instr->args[AD_THE_ELEMENT]];
    } else if (ad_instr_has(instr, AD_OPENS_REGION)) {
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            ad_shadows_raise(g->s, ROUNDS, g->s->of[instr->args[k]][ROUNDED_LOAD]);
    } else if (instr->kind == AD_NEXT) {
        g->from_floats[instr->args[AD_LINK]] |= g->from_floats[instr->args[AD_VALUE]];
    } else if (instr->kind == AD_CARRY || instr->kind == AD_RESULT || instr->kind == AD_GET) {
        g->from_floats[i] = g->from_floats[instr->args[instr->kind == AD_RESULT]];
    }
    if (ad_shadows_end_of_turn(g->s, i))
        ad_shadows_raise(g->s, ROUNDS, g->s->of[ad_shadows_stop(g->s, i)][ROUNDED_LOAD]);
}

static void copy(integer_pass *g, ad_ref i)
{
    const ad_instr *instr = &g->s->source->code.items[i];
    const ad_body_port port = ad_body_port_of(g->analysis->body, instr);
    if (port.kind == AD_PORT_FAULT && port.which == AD_FAULT_ROUNDED) {
        ad_shadows_raise(g->s, ROUNDS, g->s->names[instr->args[AD_VALUE]]);
        return;
    }
    if (instr->kind == AD_STORE && ad_body_port_is_access(port)) {
        copy_store(g, i, port);
        return;
    }
    check_control(g, i);
    ad_shadows_copy(g->s, i);
    if (port.kind == AD_PORT_TERM)
        ad_shadows_raise(g->s, ROUNDS, is_inexact(g, instr->args[AD_VALUE]));
    else if (instr->kind == AD_LOAD)
        follow_load(g, i);
    else if (ad_applies(instr, AD_OP_SELECT))
        follow_select(g, i);
    else if (instr->kind == AD_APPLY)
        follow_operation(g, i);
    else if (instr->kind == AD_INTEGER || instr->kind == AD_GET)
        follow_index(g, i);
}

/* Returns the shadows that may arise at an instruction, whatever its operands have. */
static uint8_t shadows_arising(const integer_pass *g, const ad_instr *instr)
{
    const ad_body_port port = ad_body_port_of(g->analysis->body, instr);
    const bool is_element = port.kind == AD_PORT_ELEMENT;
    if (is_element && view_of(g, port)->spec.type == AD_INT64 && !port.integer)
        return (1 << AD_MAX_SHADOWS) - 1;
    if (ad_applies(instr, AD_OP_FMOD) || ad_applies(instr, AD_OP_REMAINDER))
        return 1 << ROUNDED_LOAD;
    const bool is_integer = port.kind == AD_PORT_INDEX || instr->kind == AD_INTEGER ||
                            (is_element && ad_holds_integers(view_of(g, port)));
    return is_integer ? 1 << FROM_INTEGERS | 1 << ROUNDED_ARITHMETIC : 0;
}

static bool uses_integers(const ad_analysis *a)
{
    for (size_t k = 0; k < a->body->accesses.count; k++)
        if (ad_holds_integers(&a->views[a->body->accesses.items[k].slot]))
            return true;
    return false;
}

static bool requires_exact_values(const ad_body *body)
{
    for (size_t p = 0; p < body->ports.count; p++)
        if (body->ports.items[p].kind == AD_PORT_FAULT &&
            body->ports.items[p].which == AD_FAULT_ROUNDED)
            return true;
    return false;
}

ad_status ad_analysis_check_integers(ad_analysis *a)
{
    const bool follows_values = uses_integers(a);
    if (!follows_values && !requires_exact_values(a->body))
        return AD_OK;
    AD_SCOPED_IR source = {0};
    ad_analysis_restart(a, &source);
    AD_SCOPED_SHADOWS s;
    AD_TRY(ad_shadows_begin(&s, a->builder, &source));
    AD_SCOPED bool *from_floats = ad_array_new(source.code.count, sizeof *from_floats);
    if (!from_floats)
        return ad_fail_memory();
    s.integers = 1 << INTEGER;
    s.in_arrays = 1 << FROM_INTEGERS | 1 << ROUNDED_LOAD | 1 << ROUNDED_ARITHMETIC;
    integer_pass g = {.analysis = a, .builder = a->builder, .s = &s, .from_floats = from_floats};
    for (ad_ref i = 1; follows_values && i < source.code.count; i++)
        s.possible[i] = shadows_arising(&g, &source.code.items[i]);
    ad_shadows_spread(&s);
    for (ad_ref i = 1; i < source.code.count && a->builder->status == AD_OK; i++) {
        copy(&g, i);
        if (!follows_values)
            memset(s.of[i], 0, sizeof *s.of);
    }
    ad_analysis_add_fault(a, AD_FAULT_INTEGER, s.flags[OVERFLOWS]);
    ad_analysis_add_fault(a, AD_FAULT_ROUNDED, s.flags[ROUNDS]);
    return a->builder->status;
}
