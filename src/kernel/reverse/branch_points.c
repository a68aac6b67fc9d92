/* A forward dataflow analysis over a copy of the body. For each value it writes the condition under
 * which that depends on a root at its branch point. See branch_points.h. */
#include "kernel/reverse/branch_points.h"

#include "ir/passes/passes.h"
#include "ir/singular.h"
#include "kernel/reverse/steep.h"
#include "kernel/shadows.h"

enum {
    /* How far patterns are followed: enough for a sum of four squares, or a bound under a few
     * factors. */
    MAX_DEPTH = 4
};

/* Whether the body's first or second derivatives can be infinite, other than at a pole. */
static bool has_roots(const ad_body *body)
{
    const ad_instr *code = body->function.code.items;
    for (ad_ref i = 1; i < body->function.code.count; i++) {
        if (ad_body_port_of(body, &code[i]).steep)
            return true;
        for (int k = 0; code[i].kind == AD_APPLY && k < 2; k++)
            if (ad_use_singularities((ad_use){code, i, k}) & ~AD_POLE)
                return true;
    }
    return false;
}

/* What is known of one of the body's values. */
typedef struct fact {
    bool active;   /* it depends on something that has an adjoint */
    bool inherits; /* it depends on a steep view */
} fact;

typedef struct root_pass {
    ad_builder *builder;
    const ad_instr *code;
    bool with_tangents; /* the sweep will give second derivatives */
    /* A value's one shadow is whether it depends on a root at its branch point, and the item's one
     * flag is whether it has stored such a value. */
    ad_shadows *shadows;
    const ad_ref *names; /* by instruction of the body, as are the facts */
    fact *facts;
} root_pass;

static ad_ref either(const root_pass *s, ad_ref a, ad_ref b)
{
    return ad_emit_either(s->builder, a, b);
}

static ad_ref equals(const root_pass *s, ad_ref a, double number)
{
    return ad_emit_op(s->builder, AD_OP_EQ, a, ad_emit_constant(s->builder, number), 0);
}

/* Whether value i is a sum of squares. Its derivative is 0 wherever its value is, so its square
 * root is a norm, whose first derivative is finite. */
static bool is_sum_of_squares(const ad_instr *code, ad_ref i, int depth)
{
    const ad_ref *x = code[i].args;
    if (ad_applies(&code[i], AD_OP_ADD))
        return depth && is_sum_of_squares(code, x[0], depth - 1) &&
               is_sum_of_squares(code, x[1], depth - 1);
    if (ad_applies(&code[i], AD_OP_POWI))
        return code[x[1]].kind == AD_CONSTANT && code[x[1]].constant == 2;
    return ad_applies(&code[i], AD_OP_MUL) && x[0] == x[1];
}

/* Writes the test of whether the operand of a square root is 0 and can move away from 0. One that
 * is clamped, as in sqrt(fmax(x, 0)) for a negative x, cannot. */
static ad_ref leaves_zero(const root_pass *s, ad_ref operand, int depth)
{
    const ad_instr *instr = &s->code[operand];
    const ad_ref *x = instr->args;
    if (!s->facts[operand].active ||
        (!s->with_tangents && is_sum_of_squares(s->code, operand, MAX_DEPTH)))
        return 0;
    if (depth && ad_applies(instr, AD_OP_MUL))
        return either(s, leaves_zero(s, x[0], depth - 1), leaves_zero(s, x[1], depth - 1));
    if (depth && ad_applies(instr, AD_OP_DIV))
        return leaves_zero(s, x[0], depth - 1);
    if (depth && ad_applies(instr, AD_OP_SELECT))
        return ad_emit_op(s->builder, AD_OP_SELECT, s->names[x[0]], leaves_zero(s, x[1], depth - 1),
                          leaves_zero(s, x[2], depth - 1));
    if (ad_applies(instr, AD_OP_FMAX) && s->facts[x[0]].active != s->facts[x[1]].active)
        operand = x[s->facts[x[1]].active];
    return equals(s, s->names[operand], 0);
}

/* Writes the test of whether operation i is itself at a branch point. Returns 0 if it never is. */
static ad_ref at_branch_point(const root_pass *s, ad_ref i)
{
    const ad_ref operand = s->code[i].args[0], a = s->names[operand];
    /* A norm has finite slopes, but those of its tangents are not. */
    if (s->code[i].op == AD_OP_HYPOT || ad_is_norm(s->code, i))
        return s->with_tangents ? equals(s, s->names[i], 0) : 0;
    if (!s->facts[operand].active ||
        !(ad_use_singularities((ad_use){s->code, i, 0}) & AD_BRANCH_POINT))
        return 0;
    switch (s->code[i].op) {
    case AD_OP_SINGULAR_IF:
        return ad_emit_constant(s->builder, 1);
    case AD_OP_ASIN:
    case AD_OP_ACOS:
    case AD_OP_ACOSH:
    case AD_OP_ATANH:
        return equals(s, ad_emit_op(s->builder, AD_OP_FABS, a, 0, 0), 1);
    case AD_OP_LOG1P:
        return equals(s, a, -1);
    case AD_OP_NORMCDFINV:
        return either(s, equals(s, a, 0), equals(s, a, 1));
    case AD_OP_POW:
        return ad_emit_op(s->builder, AD_OP_AND, equals(s, a, 0),
                          ad_emit_op(s->builder, AD_OP_LT, s->names[s->code[i].args[1]],
                                     ad_emit_constant(s->builder, 1), 0),
                          0);
    case AD_OP_SQRT:
        return leaves_zero(s, operand, MAX_DEPTH);
    default:
        return equals(s, a, 0);
    }
}

/* Whether a derivative can pass through operand k. */
static bool passes_derivative(const ad_instr *instr, int k)
{
    if (instr->kind == AD_APPLY)
        return ad_op_zero_kind(instr->op, k) != AD_ZERO_ALWAYS;
    if (instr->kind == AD_RESULT || ad_instr_has(instr, AD_WRITES_ARRAY))
        return k == (instr->kind == AD_RESULT ? AD_LINK : AD_THE_ELEMENT);
    return k == 0 && (instr->kind == AD_CARRY || instr->kind == AD_NEXT || instr->kind == AD_GET);
}

/* Adds what is known of one value to that of another, and returns whether that is news. */
static bool learn(fact *to, fact from)
{
    const bool is_news = (from.active && !to->active) || (from.inherits && !to->inherits);
    to->active |= from.active;
    to->inherits |= from.inherits;
    return is_news;
}

/* A next value and a write to an array tell of an earlier instruction, so the walk is repeated. */
static void find_facts(const root_pass *s, const ad_body *body)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (ad_ref i = 1; i < body->function.code.count; i++) {
            const ad_instr *instr = &s->code[i];
            const ad_body_port port = ad_body_port_of(body, instr);
            learn(&s->facts[i], (fact){.active = port.active, .inherits = port.steep});
            for (int k = 0; k < AD_MAX_OPERANDS; k++)
                if (passes_derivative(instr, k))
                    learn(&s->facts[i], s->facts[instr->args[k]]);
            if (instr->kind == AD_NEXT)
                changed |= learn(&s->facts[instr->args[AD_LINK]], s->facts[i]);
            if (ad_instr_has(instr, AD_WRITES_ARRAY))
                changed |= learn(&s->facts[instr->args[AD_THE_ARRAY]], s->facts[i]);
        }
    }
}

/* Writes whether operation i depends on a root at its branch point. */
static ad_ref follows_branch_point(const root_pass *s, ad_ref i)
{
    const ad_instr *instr = &s->code[i];
    ad_ref operands[AD_MAX_OPERANDS], any = 0;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        operands[k] = passes_derivative(instr, k) ? s->shadows->of[instr->args[k]][0] : 0;
        any = either(s, any, operands[k]);
    }
    if (instr->op == AD_OP_SELECT && any)
        return ad_emit_op(s->builder, AD_OP_SELECT, s->names[instr->args[0]], operands[1],
                          operands[2]);
    return s->facts[i].active ? either(s, any, at_branch_point(s, i)) : any;
}

/* Whether at_branch_point may write a test for instruction i. */
static bool is_root(const root_pass *s, ad_ref i)
{
    return s->code[i].kind == AD_APPLY && s->facts[i].active &&
           (s->code[i].op == AD_OP_HYPOT || ad_is_norm(s->code, i) ||
            ad_use_singularities((ad_use){s->code, i, 0}) & AD_BRANCH_POINT);
}

/* Copies the body, notes which views may become steep, and returns the condition that an item
 * stores a value which depends on a root at its branch point. */
static ad_ref follow_values(const root_pass *s, ad_cached_loop *loop)
{
    const ad_body *body = &loop->body;
    ad_shadows *shadows = s->shadows;
    find_facts(s, body);
    shadows->in_arrays = 1;
    for (ad_ref i = 1; i < body->function.code.count; i++)
        shadows->possible[i] = is_root(s, i);
    ad_shadows_spread(shadows);
    for (ad_ref i = 1; i < body->function.code.count && s->builder->status == AD_OK; i++) {
        const ad_instr *instr = &s->code[i];
        const ad_body_port port = ad_body_port_of(body, instr);
        ad_shadows_copy(shadows, i);
        if (instr->kind == AD_APPLY) {
            shadows->of[i][0] = follows_branch_point(s, i);
        } else if (instr->kind == AD_STORE && port.active && ad_body_port_is_access(port)) {
            const ad_ref steep = shadows->of[instr->args[AD_VALUE]][0];
            ad_view_use *use = &loop->uses[body->accesses.items[port.which].slot];
            use->inherits_steep |= s->facts[instr->args[AD_VALUE]].inherits;
            use->may_become_steep |= steep != 0;
            ad_shadows_raise(
                shadows, 0,
                ad_emit_op(s->builder, AD_OP_SELECT, s->names[instr->args[AD_SKIP]], 0, steep));
        }
    }
    return shadows->flags[0];
}

ad_status ad_loop_find_branch_points(ad_cached_loop *loop, const ad_trace *trace, ad_body *counting)
{
    ad_body *body = &loop->body;
    for (size_t p = 0; p < body->ports.count; p++) {
        ad_body_port *port = &body->ports.items[p];
        port->steep = port->kind == AD_PORT_ELEMENT && port->active &&
                      ad_view_is_steep(&trace->views.items[body->accesses.items[port->which].slot]);
    }
    loop->has_roots = has_roots(body);
    if (!loop->has_roots)
        return AD_OK;
    AD_SCOPED_BUILDER builder = ad_builder_new(&body->function);
    AD_SCOPED_SHADOWS shadows;
    AD_TRY(ad_shadows_begin(&shadows, &builder, &body->function));
    AD_SCOPED fact *facts = ad_array_new(body->function.code.count, sizeof *facts);
    if (!facts)
        return ad_fail_memory();
    const root_pass s = {.builder = &builder,
                         .code = body->function.code.items,
                         .with_tangents = trace->has_derivatives,
                         .shadows = &shadows,
                         .names = shadows.names,
                         .facts = facts};
    const ad_ref any = follow_values(&s, loop);
    if (!any)
        return builder.status;
    *counting = (ad_body){.rank = body->rank, .box = body->box, .results = body->results + 1};
    for (size_t k = 0; k < body->accesses.count; k++)
        ad_body_add_access(counting, &builder, body->accesses.items[k]);
    for (size_t p = 0; p < body->ports.count; p++)
        if (!ad_vector_push(&counting->ports, body->ports.items[p]))
            return ad_fail_memory();
    ad_body_store(counting, &builder,
                  (ad_body_port){.kind = AD_PORT_TERM, .which = body->results, .op = AD_OP_ADD},
                  ad_emit_binary(&builder, AD_OP_NE, any, AD_REF_ZERO), 0, 0);
    loop->counts_branch_points = true;
    AD_TRY(ad_builder_finish(&builder, "count_branch_points", &counting->function));
    return ad_ir_hoist(&counting->function);
}
