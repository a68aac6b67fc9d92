/* An int64 of 2^53 or more loses bits when it is loaded as a double. If it only passes through
 * selects into another int64 view, it is loaded again as raw bits, and the store is split:
 *
 *     out[i] = c ? in[k] : -1     becomes     if (c) raw out[i] = raw in[k]
 *                                             if (!c) out[i] = -1
 *
 * Any other use of it is a fault, if the outcome reaches a store or a term. Each fact below is a
 * value of the code, since selects make it differ between items. Those that are constant fold
 * away, and those that no store asks for are pruned. */
#include "loop/integers.h"

#include "program/integers.h"

typedef struct facts {
    ad_ref moved;   /* whether the value is an element of an int64 view, unchanged */
    ad_ref raw;     /* if so, its bits */
    ad_ref counted; /* whether it comes from integers, so that its last unit matters */
    ad_ref spoiled; /* whether it was computed from an element that had lost bits */
} facts;

typedef struct guard {
    ad_analysis *analysis;
    ad_builder *builder;
    facts *of;                /* by instruction */
    ad_ref overflow, rounded; /* the item's faults */
} guard;

ad_ref ad_emit_overflows(ad_builder *builder, ad_ref value, ad_type type)
{
    const double limit = type == AD_INT32 ? 0x1p31 : 0x1p63;
    const ad_ref low = ad_emit_constant(builder, -limit), high = ad_emit_constant(builder, limit);
    const ad_ref above = ad_emit_op(builder, AD_OP_LE, low, value, 0);
    const ad_ref below = ad_emit_op(builder, AD_OP_LT, value, high, 0);
    return ad_emit_op(builder, AD_OP_NOT, ad_emit_op(builder, AD_OP_AND, above, below, 0), 0, 0);
}

static ad_ref long_if(guard *g, ad_ref condition, ad_ref value)
{
    return condition ? AD_APPLY_OP(g, AND, condition, ad_emit_is_long_integer(g->builder, value))
                     : 0;
}

/* Whether the value, taken as a number, may differ from what exact loads would give. */
static ad_ref is_inexact(guard *g, ad_ref value)
{
    return AD_APPLY_OP(g, OR, g->of[value].spoiled, long_if(g, g->of[value].moved, value));
}

static const ad_view *view_of(const guard *g, ad_terminal terminal)
{
    return &g->analysis->views[g->analysis->body->accesses.items[terminal.which].slot];
}

static facts of_load(guard *g, const ad_instr *load)
{
    const ad_analysis *a = g->analysis;
    ad_terminal terminal = ad_body_terminal(a->body, load);
    if (terminal.kind != AD_TERMINAL_ELEMENT)
        return (facts){.counted = terminal.kind == AD_TERMINAL_INDEX ? a->one : 0};
    const ad_view *view = view_of(g, terminal);
    facts y = {.counted = ad_holds_integers(view) ? a->one : 0,
               .spoiled = g->of[load->args[AD_ROW]].spoiled};
    if (view->spec.type == AD_INT64) {
        terminal.raw = true;
        y.moved = a->one;
        y.raw =
            ad_body_load(a->body, g->builder, terminal, load->args[AD_ROW], load->args[AD_SKIP]);
    }
    return y;
}

static facts of_select(guard *g, const ad_ref *args)
{
    const facts a = g->of[args[1]], b = g->of[args[2]];
    const ad_ref c = args[0], chosen = AD_APPLY_OP(g, SELECT, c, a.spoiled, b.spoiled);
    return (facts){.moved = AD_APPLY_OP(g, SELECT, c, a.moved, b.moved),
                   .raw = AD_APPLY_OP(g, SELECT, c, a.raw, b.raw),
                   .counted = AD_APPLY_OP(g, SELECT, c, a.counted, b.counted),
                   .spoiled = AD_APPLY_OP(g, OR, g->of[c].spoiled, chosen)};
}

/* Whether the operation's result shows that an operand has lost bits. */
static ad_ref shows_rounding(guard *g, const ad_instr *instr, ad_ref y)
{
    const ad_op op = instr->op;
    const ad_ref *args = instr->args;
    /* Rounding keeps a zero, and an index that large is out of range either way. */
    if (op == AD_OP_AND || op == AD_OP_OR || op == AD_OP_NOT || op == AD_OP_MULADD)
        return 0;
    /* It also keeps the order of a long integer and a short one. */
    const ad_ref either = AD_APPLY_OP(g, OR, g->of[args[0]].moved, g->of[args[1]].moved);
    if (op >= AD_OP_LT && op <= AD_OP_NE)
        return long_if(g, long_if(g, either, args[0]), args[1]);
    if (op == AD_OP_FMIN || op == AD_OP_FMAX)
        return long_if(g, either, y);
    ad_ref any = 0;
    for (int k = 0; k < 3; k++)
        any = AD_APPLY_OP(g, OR, any, long_if(g, g->of[args[k]].moved, args[k]));
    return any;
}

static facts of_operation(guard *g, const ad_instr *instr, ad_ref y)
{
    if (instr->op == AD_OP_SELECT)
        return of_select(g, instr->args);
    if (instr->op == AD_OP_TRUNC || instr->op == AD_OP_STOP_GRADIENT)
        return g->of[instr->args[0]];
    facts result = {.spoiled = shows_rounding(g, instr, y)};
    for (int k = 0; k < 3; k++) {
        result.counted = AD_APPLY_OP(g, OR, result.counted, g->of[instr->args[k]].counted);
        result.spoiled = AD_APPLY_OP(g, OR, result.spoiled, g->of[instr->args[k]].spoiled);
    }
    return result;
}

static void fault_if(guard *g, ad_ref *fault, ad_ref where, ad_ref condition)
{
    *fault = AD_APPLY_OP(g, OR, *fault, AD_APPLY_OP(g, AND, where, condition));
}

/* A store cannot take operands that come after it, so it is written anew. */
static void drop_store(guard *g, ad_ref at)
{
    g->builder->ir.code.items[at] = (ad_instr){.kind = AD_CONSTANT};
}

/* Returns where the store still converts a double. */
static ad_ref split_store(guard *g, ad_ref at, ad_terminal terminal, ad_ref done)
{
    const ad_instr store = *ad_builder_at(g->builder, at);
    const facts value = g->of[store.args[AD_VALUE]];
    if (!value.moved)
        return done;
    const ad_ref moves = AD_APPLY_OP(g, AND, done, value.moved);
    const ad_ref converts = AD_APPLY_OP(g, AND, done, AD_APPLY_OP(g, NOT, value.moved));
    drop_store(g, at);
    ad_body_store(g->analysis->body, g->builder, terminal, store.args[AD_VALUE], store.args[AD_ROW],
                  AD_APPLY_OP(g, NOT, converts));
    terminal.raw = true;
    ad_body_store(g->analysis->body, g->builder, terminal, value.raw, store.args[AD_ROW],
                  AD_APPLY_OP(g, NOT, moves));
    return converts;
}

/* A sum may pass 2^53 on the way to a short total. With the terms cut in the middle of their 53
 * bits, the sums of both halves are exact for 2^26 terms of any size. */
static void split_addition(guard *g, ad_ref at, ad_terminal terminal)
{
    ad_body *body = g->analysis->body;
    const ad_instr store = *ad_builder_at(g->builder, at);
    const ad_ref value = store.args[AD_VALUE], row = store.args[AD_ROW], skip = store.args[AD_SKIP];
    const ad_ref unit = ad_emit_constant(g->builder, 0x1p27);
    const ad_ref units = AD_APPLY_OP(g, TRUNC, AD_APPLY_OP(g, DIV, value, unit));
    const ad_ref high = AD_APPLY_OP(g, MUL, units, unit);
    drop_store(g, at);
    ad_body_store(body, g->builder, terminal, AD_APPLY_OP(g, SUB, value, high), row, skip);
    terminal.which = ad_body_add_access(body, g->builder, body->accesses.items[terminal.which]);
    terminal.high = true;
    ad_body_store(body, g->builder, terminal, high, row,
                  AD_APPLY_OP(g, OR, skip, AD_APPLY_OP(g, NOT, high)));
}

static void guard_store(guard *g, ad_ref at)
{
    const ad_analysis *a = g->analysis;
    const ad_instr store = *ad_builder_at(g->builder, at);
    const ad_terminal terminal = ad_body_terminal(a->body, &store);
    const ad_ref value = store.args[AD_VALUE], done = AD_APPLY_OP(g, NOT, store.args[AD_SKIP]);
    if (terminal.kind == AD_TERMINAL_TERM)
        fault_if(g, &g->rounded, a->one, is_inexact(g, value));
    if (!ad_terminal_is_access(terminal))
        return;
    const ad_view *view = view_of(g, terminal);
    fault_if(g, &g->rounded, a->one, g->of[a->elements.items[terminal.which].written].spoiled);
    fault_if(g, &g->rounded, done, g->of[store.args[AD_ROW]].spoiled);
    if (view->spec.type == AD_INT64 && terminal.kind == AD_TERMINAL_ASSIGN) {
        const ad_ref converts = split_store(g, at, terminal, done);
        fault_if(g, &g->overflow, converts, ad_emit_overflows(g->builder, value, AD_INT64));
        fault_if(g, &g->rounded, converts, long_if(g, g->of[value].counted, value));
        fault_if(g, &g->rounded, done, g->of[value].spoiled);
        return;
    }
    fault_if(g, &g->rounded, done, is_inexact(g, value));
    /* Whether a total fits is checked where it is formed, in loop/launch.c. */
    if (ad_holds_integers(view) && terminal.kind == AD_TERMINAL_ADD)
        fault_if(g, &g->rounded, done, ad_emit_is_long_integer(g->builder, value));
    if (ad_holds_integers(view))
        fault_if(g, &g->overflow, done,
                 ad_emit_overflows(g->builder, value,
                                   terminal.kind == AD_TERMINAL_ADD ? AD_INT64 : view->spec.type));
    if (view->spec.type == AD_INT64)
        split_addition(g, at, terminal);
}

static bool uses_int64(const ad_analysis *a)
{
    for (size_t k = 0; k < a->body->accesses.count; k++)
        if (a->views[a->body->accesses.items[k].slot].spec.type == AD_INT64)
            return true;
    return false;
}

ad_status ad_analysis_guard_integers(ad_analysis *a)
{
    const ad_ref length = (ad_ref)a->builder->ir.code.count;
    AD_SCOPED facts *of = ad_array_new(length, sizeof *of);
    if (!of)
        return ad_fail_memory();
    guard g = {.analysis = a, .builder = a->builder, .of = of, .rounded = a->misfit};
    const bool follows_values = uses_int64(a);
    for (ad_ref i = 1; i < length && a->builder->status == AD_OK; i++) {
        const ad_instr instr = *ad_builder_at(a->builder, i);
        if (instr.kind == AD_STORE)
            guard_store(&g, i);
        else if (follows_values && instr.kind == AD_LOAD)
            of[i] = of_load(&g, &instr);
        else if (follows_values && instr.kind == AD_APPLY)
            of[i] = of_operation(&g, &instr, i);
    }
    ad_analysis_add_fault(a, AD_FAULT_INTEGER, g.overflow);
    ad_analysis_add_fault(a, AD_FAULT_ROUNDED, g.rounded);
    return a->builder->status;
}
