#include "loop/roots.h"

#include "program/zeros.h"
#include "tape/record.h"

/* Enough for select(c, k * sqrt(x) / s, 0). */
enum {
    MOST_DEPTH = 4
};

bool ad_body_has_roots(const ad_body *body)
{
    const ad_instr *code = body->function.code.items;
    for (ad_ref i = 1; i < body->function.code.count; i++)
        for (int k = 0; code[i].kind == AD_APPLY && k < 2; k++)
            if (ad_use_singularities((ad_use){code, i, k}) & ~AD_POLE)
                return true;
    return false;
}

/* Whether the value is given, and has no adjoint. */
static bool is_passive(const ad_body *body, ad_ref value)
{
    const ad_instr *instr = &body->function.code.items[value];
    return instr->kind == AD_CONSTANT ||
           (instr->kind == AD_LOAD && !ad_body_terminal(body, instr).active);
}

/* Only a root at its branch point can give such a value its `level` and a slope. */
static bool is_root(const ad_body *body, ad_ref value, bool with_tangents, int depth, double *level)
{
    const ad_instr *instr = &body->function.code.items[value];
    if (instr->kind != AD_APPLY || !depth)
        return false;
    const ad_op op = instr->op;
    *level = op == AD_OP_LOG || op == AD_OP_LOG2 || op == AD_OP_LOG10 ? INFINITY : 0;
    if (*level != 0 || op == AD_OP_SQRT || op == AD_OP_CBRT || op == AD_OP_ACOS ||
        op == AD_OP_ACOSH)
        return true;
    /* Their first derivatives are finite. */
    if (op == AD_OP_HYPOT || ad_is_norm(body->function.code.items, value))
        return with_tangents;
    const ad_ref *x = instr->args + (op == AD_OP_SELECT);
    const bool commutes = op == AD_OP_MUL || op == AD_OP_SELECT;
    for (int k = 0; k < (commutes ? 2 : op == AD_OP_DIV || op == AD_OP_NEG); k++)
        if (is_passive(body, x[!k]) && is_root(body, x[k], with_tangents, depth - 1, level))
            return true;
    return false;
}

bool ad_body_stores_roots(const ad_body *body, const ad_instr *store, const ad_view *views,
                          ad_roots *roots)
{
    const ad_terminal terminal = ad_body_terminal(body, store);
    if (terminal.kind != AD_TERMINAL_ASSIGN || !terminal.active || store->args[AD_SKIP])
        return false;
    const ad_access *access = &body->accesses.items[terminal.which];
    const ad_view *view = &views[access->slot], whole = ad_buffer_view(view->buffer);
    roots->count = ad_box_size(&access->domain);
    return !access->scattered && view->offset == 0 &&
           is_root(body, store->args[AD_VALUE], roots->count < ad_view_size(&whole), MOST_DEPTH,
                   &roots->level);
}

void ad_view_set_roots(const ad_view *view, ad_roots roots)
{
    if (!ad_tape_current() || !view->spec.adjoint)
        return;
    roots.node = ad_tape_cursor(ad_tape_current())->next - 1;
    roots.writes = atomic_load(&view->buffer->writes);
    view->buffer->roots = roots;
}

const ad_roots *ad_view_roots(const ad_view *view, const ad_tape *tape)
{
    const ad_roots *roots = &view->buffer->roots;
    if (!tape || !view->spec.adjoint || !roots->count || !ad_tape_owns(tape, roots->node) ||
        roots->writes != atomic_load(&view->buffer->writes))
        return NULL;
    const ad_view whole = ad_buffer_view(view->buffer);
    return roots->count * (view->spec.tangents + 1) == ad_view_size(&whole) ? roots : NULL;
}

ad_real ad_trace_steep(ad_real x, ad_real condition)
{
    return ad_record_(AD_OP_STEEP, x.value_, x, 1, condition, 0);
}
