/* The chain rule for one operation, and for a call of a user's function.
 *
 * Most of this file is about 0 times infinity (see ops/singular.h). The product mulz takes an
 * adjoint of 0 to mean that a value has no influence. That is wrong at a root, whose slope may be
 * infinite, if its adjoint is 0 only by chance. There the product must be NaN unless the influence
 * condition of influence.h is false:
 *
 *     y = select(c, sin(r), 0), r = sqrt(x)    ->    x' = chain(r', mask(0.5 / r, c)) */
#include "ir/passes/adjoint/sweep.h"

void ad_add_adjoint(ad_sweep *s, ad_ref target, ad_contribution x)
{
    ad_contribution *sum = &s->adjoints[target];
    if (!s->activity->useful[target] || ad_term_is_zero(x.term))
        return;
    if (!ad_term_is_zero(sum->term) && s->activity->singularities[target]) {
        x.influence = ad_influence_join(&s->influences, sum->influence, x.influence);
        x.incidental = true; /* the two may cancel */
    }
    x.term = ad_term_sum(s->builder, sum->term, x.term);
    *sum = x;
}

ad_contribution ad_contribution_of(ad_sweep *s, ad_ref term, ad_ref influence)
{
    /* It may be a sum over turns or over uses, whose terms may cancel. */
    return (ad_contribution){.term.ref = term,
                             .influence = ad_influence_given(&s->influences, influence),
                             .incidental = true};
}

/* Updates what is passed on to an operand for the slope that it was multiplied by. If a slope of 0
 * means no influence, the condition is narrowed. If it may be 0 by chance, so may the term. */
static void follow_influence(ad_sweep *s, ad_use use, ad_ref slope, ad_contribution *passed_on)
{
    if (ad_builder_at(s->builder, slope)->kind == AD_CONSTANT)
        return;
    const ad_zero_kind kind = ad_use_zero_kind(use, s->activity->singularities);
    if (kind == AD_ZERO_STRUCTURAL) {
        passed_on->influence =
            ad_influence_narrow(&s->influences, passed_on->influence, slope, false);
    } else if (kind == AD_ZERO_FACTOR) {
        const ad_ref factor = use.code[use.user].args[1 - use.k];
        passed_on->influence =
            ad_influence_narrow(&s->influences, passed_on->influence, ad_recall(s, factor),
                                s->activity->active[factor]);
    }
    /* A quotient's slope is also 0 where the divisor is infinite. */
    passed_on->incidental |= kind == AD_ZERO_INCIDENTAL || use.code[use.user].op == AD_OP_DIV;
}

/* The slope of singular_if(a, b) for a. It is 1, but infinite where b holds and the adjoint is 0.
 * The infinite slope that b stands for is in other code, which would take an adjoint of 0 to mean
 * no influence. So it is applied here, and only to that adjoint. */
static ad_term singular_slope(ad_sweep *s, ad_ref i, ad_term adjoint)
{
    ad_builder *builder = s->builder;
    const ad_ref applies =
        ad_emit_binary(builder, AD_OP_AND, ad_recall(s, s->code[i].args[1]),
                       ad_emit_binary(builder, AD_OP_EQ, adjoint.ref, AD_REF_ZERO));
    return (ad_term){.ref = ad_emit_op(builder, AD_OP_SELECT, applies,
                                       ad_emit_constant(builder, INFINITY),
                                       ad_emit_constant(builder, 1))};
}

void ad_reverse_operation(ad_sweep *s, ad_ref i)
{
    const ad_contribution own = s->adjoints[i];
    if (ad_term_is_zero(own.term))
        return;
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_use use = {.code = s->code, .user = i, .k = k};
        const ad_ref operand = ad_use_operand(use);
        if (!s->activity->active[operand])
            continue;
        const ad_term slope = use.code[i].op == AD_OP_SINGULAR_IF && k == 0 && own.incidental
                                  ? singular_slope(s, i, own.term)
                                  : ad_slope_in_sweep(s, use);
        ad_contribution passed_on = own;
        const bool may_be_infinite =
            (ad_use_singularities(use) & s->activity->singularities[i]) != 0;
        if (own.incidental && may_be_infinite)
            passed_on.term = ad_term_chain(s->builder, own.term, slope,
                                           ad_influence_value(&s->influences, own.influence));
        else
            passed_on.term = ad_term_product(s->builder, own.term, slope);
        if (s->activity->singularities[operand])
            follow_influence(s, use, slope.ref, &passed_on);
        ad_add_adjoint(s, operand, passed_on);
    }
}

/* A user's function may hide a root, which is at its branch point where a result is 0. If that
 * result has an influence but the adjoint 0, the pullback never shows the infinite slope. This
 * writes seeds for a second call, which are 1 for just such results among the `count` from `first`
 * on. Returns false if all the seeds are the constant 0. */
static bool write_probes(ad_sweep *s, ad_ref first, size_t count, ad_ref *seeds)
{
    ad_builder *builder = s->builder;
    bool any = false;
    for (size_t j = 0; j < count; j++) {
        const ad_contribution own = s->adjoints[first + j];
        seeds[j] = AD_REF_ZERO;
        if (ad_term_is_zero(own.term) || !own.incidental)
            continue;
        const ad_ref either = ad_emit_binary(builder, AD_OP_OR, s->names[first + j], own.term.ref);
        seeds[j] =
            ad_emit_binary(builder, AD_OP_AND, ad_influence_value(&s->influences, own.influence),
                           ad_emit_binary(builder, AD_OP_EQ, either, AD_REF_ZERO));
        any |= seeds[j] != AD_REF_ZERO;
    }
    return any;
}

/* Passes the adjoints of a call's results on to its arguments, by calling its pullback. That takes
 * the n arguments, the m results and their m adjoints. */
void ad_reverse_call(ad_sweep *s, ad_ref call)
{
    const ad_instr *code = s->code;
    const ad_function *callee = s->function->functions.items[code[call].function];
    const size_t n = callee->inputs, m = callee->outputs;
    bool needed = false;
    ad_influence influence = AD_INFLUENCE_ALWAYS;
    for (size_t j = call + 1; j <= call + ad_call_result_count(s->function, &code[call]); j++) {
        if (ad_term_is_zero(s->adjoints[j].term))
            continue;
        influence = needed ? ad_influence_join(&s->influences, influence, s->adjoints[j].influence)
                           : s->adjoints[j].influence;
        needed = true;
    }
    if (!needed)
        return;
    if (code[call].kind == AD_CALL_PULLBACK) {
        ad_builder_fail(s->builder, ad_fail_second_order(callee));
        return;
    }
    AD_SCOPED ad_ref *operands = ad_array_new(2 * (n + m), sizeof *operands);
    if (!operands) {
        ad_builder_fail(s->builder, ad_fail_memory());
        return;
    }
    const ad_instr *arguments = &code[call - n];
    ad_ref *results = operands + n + 2 * m;
    for (size_t k = 0; k < n; k++)
        operands[k] = ad_recall(s, arguments[k].args[AD_VALUE]);
    for (size_t j = 0; j < m; j++) {
        operands[n + j] = ad_recall(s, call + 1 + (ad_ref)j);
        operands[n + m + j] = ad_term_value(s->builder, s->adjoints[call + 1 + j].term);
    }
    ad_emit_call(s->builder, AD_CALL_PULLBACK, code[call].function, operands, n + 2 * m, results,
                 n);
    for (size_t k = 0; k < n; k++)
        ad_add_adjoint(
            s, arguments[k].args[AD_VALUE],
            (ad_contribution){.term.ref = results[k], .influence = influence, .incidental = true});
    if (!write_probes(s, call + 1, m, operands + n + m))
        return;
    /* The probe's slopes are multiplied by a plain 0. That is NaN for an infinite slope, and
     * otherwise adds nothing. */
    ad_emit_call(s->builder, AD_CALL_PULLBACK, code[call].function, operands, n + 2 * m, results,
                 n);
    for (size_t k = 0; k < n; k++) {
        const ad_ref poison = ad_emit_binary(s->builder, AD_OP_MUL, results[k], AD_REF_ZERO);
        ad_add_adjoint(
            s, arguments[k].args[AD_VALUE],
            (ad_contribution){.term.ref = poison, .influence = influence, .incidental = true});
    }
}
