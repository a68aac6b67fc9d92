/* The adjoint pass: reverse mode, from code to code.
 *
 * It copies the function, and then visits its instructions from last to first. Each passes its
 * adjoint, times its slopes, on to its operands. A store of a result becomes a load of its seed,
 * and a load of an argument becomes a store of its adjoint:
 *
 *     v1 = load port0[0]             v1 = load port0[0]
 *     v2 = sin v1                    v2 = sin v1
 *     store port1[0], v2       ->    store port1[0], v2
 *                                    begin_reverse
 *                                    v5 = load port3[0]
 *                                    v6 = cos v1
 *                                    v7 = mulz v5, v6
 *                                    store port2[0], v7
 *
 * The rest of this file is about 0 times infinity (see ops/singular.h). The product mulz takes an
 * adjoint of 0 to mean that a value has no influence. That is wrong at a root, whose slope may be
 * infinite, if its adjoint is 0 only by chance. There the product must be NaN unless the influence
 * condition of influence.h is false:
 *
 *     y = select(c, sin(r), 0), r = sqrt(x)    ->    x' = chain(r', mask(0.5 / r, c)) */
#include "ir/passes/adjoint/influence.h"
#include "ir/passes/passes.h"
#include "ir/singular.h"

/* A bit for sweep.singularities, beside those of ad_singularity: the value follows a pole that some
 * operation makes finite again. It outlives AD_POLE, so that the adjoints of all later values keep
 * track of their influence. */
enum {
    AFTER_POLE = 1 << 7
};
_Static_assert((int)AFTER_POLE > (int)AD_QUANTILE, "the bit must be free");

/* What one use adds to a value's adjoint, or the sum of all that has been added. */
typedef struct contribution {
    ad_term term; /* 0 until something is added */
    /* These two mean something only for a value that has singularities. */
    ad_influence influence;
    bool incidental; /* the term can be 0 by chance, where the value has an influence */
} contribution;

/* The state of the pass. The arrays after `roles` have an entry for each instruction of the
 * function. */
typedef struct sweep {
    ad_builder *builder;
    const ad_ir *function;
    const ad_port_role *roles;
    ad_ref *names;          /* of the function's values, in the new code */
    bool *active;           /* whether a value depends on an active argument */
    bool *inverted;         /* whether a later operation can make a pole in the value finite */
    uint8_t *singularities; /* the set that lies between the active arguments and the value */
    contribution *adjoints;
    ad_influence_tree *influences;
} sweep;

/* Adds to the adjoint of the function's value `target`. */
static void add(const sweep *s, ad_ref target, contribution x)
{
    contribution *sum = &s->adjoints[target];
    if (!s->active[target] || ad_term_is_zero(x.term))
        return;
    if (!ad_term_is_zero(sum->term) && s->singularities[target]) {
        x.influence = ad_influence_join(s->influences, sum->influence, x.influence);
        x.incidental = true; /* the two may cancel */
    }
    x.term = ad_term_sum(s->builder, sum->term, x.term);
    *sum = x;
}

/* Updates what is passed on to an operand for the slope that it was multiplied by. If a slope of 0
 * means no influence, the condition is narrowed. If it may be 0 by chance, so may the term. */
static void follow_influence(const sweep *s, ad_use use, ad_ref slope, contribution *passed_on)
{
    if (ad_builder_at(s->builder, slope)->kind == AD_CONSTANT)
        return;
    const ad_zero_kind kind = ad_use_zero_kind(use, s->singularities);
    if (kind == AD_ZERO_STRUCTURAL) {
        passed_on->influence =
            ad_influence_narrow(s->influences, passed_on->influence, slope, false);
    } else if (kind == AD_ZERO_FACTOR) {
        const ad_ref factor = use.code[use.user].args[1 - use.k];
        passed_on->influence = ad_influence_narrow(s->influences, passed_on->influence,
                                                   s->names[factor], s->active[factor]);
    }
    /* A quotient's slope is also 0 where the divisor is infinite. */
    passed_on->incidental |= kind == AD_ZERO_INCIDENTAL || use.code[use.user].op == AD_OP_DIV;
}

/* The slope of singular_if(a, b) for a. It is 1, but infinite where b holds and the adjoint is 0.
 * The infinite slope that b stands for is in other code, which would take an adjoint of 0 to mean
 * no influence. So it is applied here, and only to that adjoint. */
static ad_term singular_slope(const sweep *s, ad_ref i, ad_term adjoint)
{
    ad_builder *builder = s->builder;
    const ad_ref applies =
        ad_emit_binary(builder, AD_OP_AND, s->names[s->function->code.items[i].args[1]],
                       ad_emit_binary(builder, AD_OP_EQ, adjoint.ref, AD_REF_ZERO));
    return (ad_term){.ref = ad_emit_op(builder, AD_OP_SELECT, applies,
                                       ad_emit_constant(builder, INFINITY),
                                       ad_emit_constant(builder, 1))};
}

/* Passes the adjoint of the operation i on to its active operands. */
static void reverse_op(const sweep *s, ad_ref i)
{
    const contribution own = s->adjoints[i];
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_use use = {.code = s->function->code.items, .user = i, .k = k};
        const ad_ref operand = ad_use_operand(use);
        if (!s->active[operand])
            continue;
        const ad_term slope = use.code[i].op == AD_OP_SINGULAR_IF && k == 0 && own.incidental
                                  ? singular_slope(s, i, own.term)
                                  : ad_use_slope(s->builder, use, s->names);
        contribution passed_on = own;
        const bool may_be_infinite = (ad_use_singularities(use) & s->singularities[i]) != 0;
        if (own.incidental && may_be_infinite)
            passed_on.term = ad_term_chain(s->builder, own.term, slope,
                                           ad_influence_value(s->influences, own.influence));
        else
            passed_on.term = ad_term_product(s->builder, own.term, slope);
        if (s->singularities[operand])
            follow_influence(s, use, slope.ref, &passed_on);
        add(s, operand, passed_on);
    }
}

/* A user's function may hide a root, which is at its branch point where a result is 0. If that
 * result has an influence but the adjoint 0, the pullback never shows the infinite slope. This
 * writes seeds for a second call, which are 1 for just such results among the `count` from `first`
 * on. Returns false if all the seeds are the constant 0. */
static bool write_probes(const sweep *s, ad_ref first, size_t count, ad_ref *seeds)
{
    ad_builder *builder = s->builder;
    bool any = false;
    for (size_t j = 0; j < count; j++) {
        const contribution own = s->adjoints[first + j];
        seeds[j] = AD_REF_ZERO;
        if (ad_term_is_zero(own.term) || !own.incidental)
            continue;
        const ad_ref either = ad_emit_binary(builder, AD_OP_OR, s->names[first + j], own.term.ref);
        seeds[j] =
            ad_emit_binary(builder, AD_OP_AND, ad_influence_value(s->influences, own.influence),
                           ad_emit_binary(builder, AD_OP_EQ, either, AD_REF_ZERO));
        any |= seeds[j] != AD_REF_ZERO;
    }
    return any;
}

/* Passes the adjoints of a call's results on to its arguments, by calling its pullback. That takes
 * the n arguments, the m results and their m adjoints. */
static ad_status reverse_call(const sweep *s, ad_ref call)
{
    const ad_instr *code = s->function->code.items;
    const ad_function *callee = s->function->functions.items[code[call].function];
    const size_t n = callee->inputs, m = callee->outputs;
    bool needed = false;
    ad_influence influence = AD_INFLUENCE_ALWAYS;
    for (size_t j = call + 1; j <= call + ad_call_result_count(s->function, &code[call]); j++) {
        if (ad_term_is_zero(s->adjoints[j].term))
            continue;
        influence = needed ? ad_influence_join(s->influences, influence, s->adjoints[j].influence)
                           : s->adjoints[j].influence;
        needed = true;
    }
    if (!needed)
        return AD_OK;
    if (code[call].kind == AD_CALL_PULLBACK)
        return ad_fail_second_order(callee);
    AD_SCOPED ad_ref *operands = ad_array_new(2 * (n + m), sizeof *operands);
    if (!operands)
        return ad_fail_memory();
    const ad_instr *arguments = &code[call - n];
    ad_ref *results = operands + n + 2 * m;
    for (size_t k = 0; k < n; k++)
        operands[k] = s->names[arguments[k].args[AD_VALUE]];
    for (size_t j = 0; j < m; j++) {
        operands[n + j] = s->names[call + 1 + j];
        operands[n + m + j] = ad_term_value(s->builder, s->adjoints[call + 1 + j].term);
    }
    ad_emit_call(s->builder, AD_CALL_PULLBACK, code[call].function, operands, n + 2 * m, results,
                 n);
    for (size_t k = 0; k < n; k++)
        add(s, arguments[k].args[AD_VALUE],
            (contribution){.term.ref = results[k], .influence = influence, .incidental = true});
    if (!write_probes(s, call + 1, m, operands + n + m))
        return AD_OK;
    /* The probe's slopes are multiplied by a plain 0. That is NaN for an infinite slope, and
     * otherwise adds nothing. */
    ad_emit_call(s->builder, AD_CALL_PULLBACK, code[call].function, operands, n + 2 * m, results,
                 n);
    for (size_t k = 0; k < n; k++) {
        const ad_ref poison = ad_emit_binary(s->builder, AD_OP_MUL, results[k], AD_REF_ZERO);
        add(s, arguments[k].args[AD_VALUE],
            (contribution){.term.ref = poison, .influence = influence, .incidental = true});
    }
    return AD_OK;
}

/* Writes the counterpart of an access, at the same place of the port's adjoint: for a load, a store
 * of `value`; for a store, a load, whose `value` is AD_REF_UNUSED. */
static ad_ref mirror(const sweep *s, const ad_instr *access, ad_ref value)
{
    ad_instr instr = ad_instr_renamed(*access, s->names);
    instr.kind = access->kind == AD_LOAD ? AD_STORE : AD_LOAD;
    instr.args[AD_VALUE] = value;
    instr.port += (uint32_t)s->function->ports.count;
    return ad_emit(s->builder, instr);
}

/* What the store of a result adds to the adjoint of the stored value. */
static contribution seed(const sweep *s, const ad_instr *store)
{
    const ad_port_role role = s->roles[store->port];
    if (role != AD_ROLE_SEEDED && role != AD_ROLE_SIGNED)
        return (contribution){.term.ref = ad_emit_constant(s->builder, role == AD_ROLE_SUMMED)};
    contribution given = {.term.ref = mirror(s, store, AD_REF_UNUSED),
                          .incidental = role == AD_ROLE_SIGNED};
    if (!s->singularities[store->args[AD_VALUE]])
        return given;
    ad_ref has_influence = given.term.ref;
    if (role == AD_ROLE_SIGNED)
        has_influence =
            ad_emit_unary(s->builder, AD_OP_NOT,
                          ad_emit_binary(s->builder, AD_OP_SAME, has_influence, AD_REF_ZERO));
    given.influence = ad_influence_narrow(s->influences, AD_INFLUENCE_ALWAYS, has_influence, false);
    return given;
}

static bool is_wanted(ad_port_role role)
{
    return role == AD_ROLE_ACTIVE || role == AD_ROLE_ACTIVE_SINGULAR;
}

static bool is_singular_load(const sweep *s, const ad_instr *instr)
{
    return instr->kind == AD_LOAD && s->roles[instr->port] == AD_ROLE_ACTIVE_SINGULAR;
}

/* The adjoint to store for the load i. For AD_ROLE_ACTIVE_SINGULAR, a 0 becomes -0 where the value
 * has an influence, and +0 elsewhere. */
static ad_ref adjoint_of_load(const sweep *s, ad_ref i)
{
    ad_builder *builder = s->builder;
    const ad_ref value = ad_term_value(builder, s->adjoints[i].term);
    if (value == AD_REF_ZERO || !is_singular_load(s, &s->function->code.items[i]))
        return value;
    const ad_ref zero = ad_emit_op(builder, AD_OP_SELECT,
                                   ad_influence_value(s->influences, s->adjoints[i].influence),
                                   ad_emit_constant(builder, -0.0), AD_REF_ZERO);
    return ad_emit_op(builder, AD_OP_SELECT, value, value, zero);
}

/* Fills `inverted` by a walk back, and then `singularities` by a walk forward. A pole that nothing
 * inverts is left out, since any slope of 0 that follows it outweighs it. */
static void find_singularities(const sweep *s)
{
    const ad_instr *code = s->function->code.items;
    const ad_ref length = (ad_ref)s->function->code.count;
    for (ad_ref i = length; i-- > 1;)
        for (int k = 0; code[i].kind == AD_APPLY && k < AD_MAX_OPERANDS && s->active[i]; k++)
            s->inverted[code[i].args[k]] |=
                ad_use_inverts_poles((ad_use){.code = code, .user = i, .k = k}) ||
                (s->inverted[i] && ad_op_keeps_poles(code[i].op));
    for (ad_ref i = 1; i < length; i++) {
        /* What other code has computed may have come through a root. */
        const bool is_unknown = code[i].kind == AD_CALL_RESULT || is_singular_load(s, &code[i]);
        unsigned all = is_unknown && s->active[i] ? AD_BRANCH_POINT : AD_SMOOTH;
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            const unsigned inherited = s->singularities[code[i].args[k]];
            if (s->active[code[i].args[k]])
                all |= code[i].kind == AD_APPLY
                           ? ad_use_passes_on((ad_use){.code = code, .user = i, .k = k}, inherited)
                           : inherited;
        }
        if (all & AD_POLE && s->inverted[i])
            all |= AFTER_POLE;
        s->singularities[i] = (uint8_t)(s->inverted[i] ? all : all & ~AD_POLE);
    }
}

/* Copies the function, and finds its active values. If the function is itself a derivative, its
 * reverse sweep becomes part of the forward code. */
static void copy_forward(const sweep *s)
{
    for (ad_ref i = 1; i < s->function->code.count; i++) {
        const ad_instr *instr = &s->function->code.items[i];
        if (instr->kind != AD_BEGIN_REVERSE)
            s->names[i] = ad_emit_copy(s->builder, instr, s->names);
        s->active[i] = instr->kind == AD_LOAD
                           ? is_wanted(s->roles[instr->port])
                           : s->active[instr->args[0]] || s->active[instr->args[1]] ||
                                 s->active[instr->args[2]];
    }
}

/* Writes the reverse sweep. A load comes before all its users, so its adjoint is complete when the
 * sweep gets to it. */
static ad_status reverse(const sweep *s)
{
    for (ad_ref i = (ad_ref)s->function->code.count; i-- > 1;) {
        const ad_instr *instr = &s->function->code.items[i];
        if (!s->active[i])
            continue;
        s->builder->label = instr->label;
        if (instr->kind == AD_STORE)
            add(s, instr->args[AD_VALUE], seed(s, instr));
        else if (instr->kind == AD_APPLY && !ad_term_is_zero(s->adjoints[i].term))
            reverse_op(s, i);
        else if (ad_instr_has(instr, AD_CALLS))
            AD_TRY(reverse_call(s, i));
        else if (instr->kind == AD_LOAD)
            mirror(s, instr, adjoint_of_load(s, i));
    }
    return AD_OK;
}

/* Stores the adjoint 0 for each column of an argument that the function never loads. */
static ad_status zero_unused(const sweep *s, uint32_t port)
{
    const uint32_t width = s->function->ports.items[port].width;
    AD_SCOPED bool *loaded = ad_array_new(width, sizeof *loaded);
    if (!loaded)
        return ad_fail_memory();
    for (size_t i = 0; i < s->function->code.count; i++) {
        const ad_instr *instr = &s->function->code.items[i];
        if (instr->kind == AD_LOAD && instr->port == port)
            loaded[instr->column] = true;
    }
    for (uint32_t column = 0; column < width; column++)
        if (!loaded[column])
            mirror(s, &(ad_instr){.kind = AD_LOAD, .port = port, .column = column}, AD_REF_ZERO);
    return AD_OK;
}

ad_status ad_ir_adjoint(const ad_ir *function, const ad_port_role *roles, ad_adjoint_policy policy,
                        ad_ir *adjoint)
{
    (void)policy;
    if (!ad_ir_is_straight_line(function))
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "loops, branches and tables have no reverse mode; unroll them");
    AD_SCOPED_IR with_limits = {0};
    AD_TRY(ad_ir_take_limits(function, &with_limits));
    if (with_limits.code.count)
        function = &with_limits;
    const size_t length = function->code.count;
    AD_SCOPED_BUILDER builder = ad_builder_new(function);
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    AD_SCOPED bool *active = ad_array_new(length, sizeof *active);
    AD_SCOPED bool *inverted = ad_array_new(length, sizeof *inverted);
    AD_SCOPED uint8_t *singularities = ad_array_new(length, sizeof *singularities);
    AD_SCOPED contribution *adjoints = ad_array_new(length, sizeof *adjoints);
    if (!names || !active || !inverted || !singularities || !adjoints)
        return ad_fail_memory();
    __attribute__((cleanup(ad_influence_tree_free)))
    ad_influence_tree influences = {.builder = &builder};
    const sweep s = {.builder = &builder,
                     .function = function,
                     .roles = roles,
                     .names = names,
                     .active = active,
                     .inverted = inverted,
                     .singularities = singularities,
                     .adjoints = adjoints,
                     .influences = &influences};
    for (size_t p = 0; p < function->ports.count; p++)
        ad_builder_add_port(&builder, function->ports.items[p]);
    copy_forward(&s);
    find_singularities(&s);
    builder.derivative_only = true;
    ad_emit(&builder, (ad_instr){.kind = AD_BEGIN_REVERSE});
    AD_TRY(reverse(&s));
    for (uint32_t p = 0; p < function->ports.count; p++)
        if (is_wanted(roles[p]))
            AD_TRY(zero_unused(&s, p));
    return ad_builder_finish(&builder, "adjoint", adjoint);
}
