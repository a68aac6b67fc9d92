/* Slopes within a region, taken from values that the turn has anyway.
 *
 * The rules of table.def are accurate everywhere, so some of them call a function as costly as the
 * one that they differentiate. Keeping its value would then save nothing. So the slope of a sine is
 * the cosine that the turn takes of the same angle, if it does. And a slope that follows from the
 * value alone, except far out, uses the table's rule only there:
 *
 *     y = tanh a          ->      s = 1 - y y
 *                                 if s < 1 / 128
 *                                   s = 4 logistic_pdf(2 a) */
#include "ir/passes/adjoint/sweep.h"
#include "ir/symbolic.h"

/* A difference from 1 that is smaller than this has lost more than 7 bits. */
#define LEAST_DIFFERENCE 0x1p-7

/* Between this and its inverse, a power has neither overflowed nor lost bits to underflow. */
#define LEAST_POWER 0x1p-1000

/* The operation that is this one's derivative but for the sign, and of which that is true in turn.
 * It is AD_OP_COUNT if there is none. */
static ad_op companion_op(const ad_instr *instr)
{
    static const ad_op pairs[][2] = {{AD_OP_SIN, AD_OP_COS}, {AD_OP_SINH, AD_OP_COSH}};
    for (size_t p = 0; p < AD_LENGTH(pairs); p++)
        for (int side = 0; side < 2; side++)
            if (ad_applies(instr, pairs[p][side]))
                return pairs[p][1 - side];
    return AD_OP_COUNT;
}

void ad_find_companions(ad_sweep *s)
{
    /* For each value, the last such operation on it. */
    AD_SCOPED ad_ref *last_user = ad_array_new(s->function->code.count, sizeof *last_user);
    if (!last_user) {
        ad_builder_fail(s->builder, ad_fail_memory());
        return;
    }
    for (ad_ref i = 1; i < s->function->code.count; i++) {
        const ad_op op = companion_op(&s->code[i]);
        if (op == AD_OP_COUNT)
            continue;
        ad_ref *other = &last_user[s->code[i].args[0]];
        if (ad_applies(&s->code[*other], op) && s->regions->owner[*other] == s->regions->owner[i]) {
            s->states[i].companion = *other;
            s->states[*other].companion = i;
        }
        *other = i;
    }
}

/* The slope by the table's rule. Pruning drops the recalled values that it does not read. */
static ad_term slope_by_rule(ad_sweep *s, ad_use use)
{
    const ad_instr *instr = &s->code[use.user];
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        ad_recall(s, instr->args[k]);
    ad_recall(s, use.user);
    /* ad_use_slope looks through a chain's mask. */
    if (instr->op == AD_OP_CHAIN && ad_applies(&s->code[instr->args[1]], AD_OP_MASK))
        ad_recall(s, s->code[instr->args[1]].args[0]);
    return ad_use_slope(s->builder, use, s->names);
}

/* The slope `cheap`, but that of the table where `is_inaccurate` holds. Its own derivatives are
 * those of the table's rule, since the cheap form may cancel in them. That costs nothing if none is
 * taken. */
static ad_term with_fallback(ad_sweep *s, ad_use use, ad_expr cheap, ad_expr is_inaccurate)
{
    ad_builder *builder = s->builder;
    ad_ref slope = cheap.ref;
    const ad_ref branch = ad_begin_if_recalling(
        s, is_inaccurate.ref, (ad_carried){.values = &slope, .count = 1}, ad_use_operand(use));
    slope = ad_term_value(builder, ad_use_slope(builder, use, s->names));
    ad_end_region(builder, branch, AD_REF_UNUSED, &slope);
    const ad_expr rule = AD_EXPR(ad_term_value(builder, slope_by_rule(s, use)));
    return (ad_term){.ref = ATTACH(STOP_GRADIENT(AD_EXPR(slope)), rule, K(1)).ref};
}

/* The slope factor * difference, where the difference cancels as the function saturates. */
static ad_term saturating(ad_sweep *s, ad_use use, ad_expr factor, ad_expr difference)
{
    ad_builder *builder = s->builder;
    return with_fallback(s, use, MUL(factor, difference), LT(difference, K(LEAST_DIFFERENCE)));
}

static ad_term slope_of_power(ad_sweep *s, ad_use use, ad_expr y)
{
    ad_builder *builder = s->builder;
    const ad_ref *operands = s->code[use.user].args;
    const ad_expr base = AD_EXPR(ad_recall(s, operands[0]));
    const ad_expr exponent = AD_EXPR(ad_recall(s, operands[1]));
    const ad_expr is_moderate = AND(LT(K(LEAST_POWER), FABS(y)), LT(FABS(y), K(1 / LEAST_POWER)));
    return with_fallback(s, use, MULZ(exponent, DIV(y, base)), NOT(is_moderate));
}

ad_term ad_slope_in_sweep(ad_sweep *s, ad_use use)
{
    ad_builder *builder = s->builder;
    if (!s->regions || s->regions->owner[use.user] == AD_REF_NONE)
        return slope_by_rule(s, use);
    const ad_op op = s->code[use.user].op;
    const ad_ref companion = s->states[use.user].companion;
    const ad_expr y = AD_EXPR(ad_recall(s, use.user));
    if (companion != AD_REF_NONE)
        return (ad_term){.ref = ad_recall(s, companion), .negative = op == AD_OP_COS};
    if (op == AD_OP_TANH)
        return saturating(s, use, K(1), SUB(K(1), MUL(y, y)));
    if (op == AD_OP_SIGMOID)
        return saturating(s, use, y, SUB(K(1), y));
    if (op == AD_OP_EXPM1)
        return saturating(s, use, K(1), ADD(K(1), y));
    if (op == AD_OP_POW && use.k == 0)
        return slope_of_power(s, use, y);
    return slope_by_rule(s, use);
}
