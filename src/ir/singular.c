/* Refines the answers of ops/singular.h by what the code shows: constants, and nearby operations.
 */
#include "ir/singular.h"

#include <math.h>

double ad_constant_exponent(const ad_instr *code, ad_ref power)
{
    const ad_instr *second = &code[code[power].args[1]];
    return second->kind == AD_CONSTANT ? second->constant : NAN;
}

static double exponent_of(ad_use use)
{
    return ad_constant_exponent(use.code, use.user);
}

unsigned ad_use_singularities(ad_use use)
{
    const ad_instr *user = &use.code[use.user];
    /* A constant divisor, or a constant attached slope, makes the operation linear. */
    if ((user->op == AD_OP_DIV && use.code[user->args[1]].kind == AD_CONSTANT) ||
        (user->op == AD_OP_ATTACH && use.code[user->args[2]].kind == AD_CONSTANT &&
         isfinite(use.code[user->args[2]].constant)))
        return AD_SMOOTH;
    return ad_op_singularities(user->op, use.k, exponent_of(use));
}

unsigned ad_use_passes_on(ad_use use, unsigned inherited)
{
    const ad_op op = use.code[use.user].op;
    if (ad_op_zero_kind(op, use.k) == AD_ZERO_ALWAYS)
        return AD_SMOOTH;
    return ad_use_singularities(use) | (ad_op_keeps_poles(op) ? inherited : inherited & ~AD_POLE);
}

bool ad_use_inverts_poles(ad_use use)
{
    return ad_op_inverts_poles(use.code[use.user].op, use.k, exponent_of(use));
}

ad_zero_kind ad_use_zero_kind(ad_use use, const uint8_t *singularities)
{
    const ad_instr *user = &use.code[use.user];
    const ad_ref operand = ad_use_operand(use);
    /* A power above 2 of a square root has the slope 0 at 0, however steep the root is. */
    if ((user->op == AD_OP_POW || user->op == AD_OP_POWI) && use.k == 0 && exponent_of(use) > 2 &&
        ad_root_within(use.code, operand) != AD_REF_NONE)
        return AD_ZERO_STRUCTURAL;
    const ad_zero_kind kind = ad_op_zero_kind(user->op, use.k);
    if (kind == AD_ZERO_TAIL)
        return singularities[operand] & AD_QUANTILE ? AD_ZERO_INCIDENTAL : AD_ZERO_STRUCTURAL;
    /* A factor that is 0 because it is itself a root does not rule an influence out: the product
     * sqrt(x) sqrt(x) has the slope 1. */
    if (kind == AD_ZERO_FACTOR &&
        singularities[user->args[1 - use.k]] & (AD_BRANCH_POINT | AD_CONE))
        return AD_ZERO_INCIDENTAL;
    /* ad_use_slope leaves a chain's mask out, so a slope of 0 says nothing about that mask. */
    if (user->op == AD_OP_CHAIN && ad_applies(&use.code[user->args[1]], AD_OP_MASK))
        return AD_ZERO_INCIDENTAL;
    return kind == AD_ZERO_ALWAYS ? AD_ZERO_STRUCTURAL : kind;
}

ad_term ad_use_slope(ad_builder *builder, ad_use use, const ad_ref *names)
{
    const ad_instr *user = &use.code[use.user];
    ad_instr renamed = ad_instr_renamed(*user, names);
    /* A chain's mask says where its outer derivative is 0 for a reason. How that derivative varies
     * must not be masked: y sqrt(x) has the slope 0 for x at the origin, but an infinite mixed
     * derivative. */
    if (user->op == AD_OP_CHAIN && ad_applies(&use.code[user->args[1]], AD_OP_MASK))
        renamed.args[1] = names[use.code[user->args[1]].args[0]];
    return ad_term_of(builder,
                      ad_emit_slope(builder, user->op, renamed.args, names[use.user], use.k));
}
