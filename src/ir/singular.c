#include "ir/singular.h"

#include <math.h>

/* The second operand if it is a constant, which for a power is the exponent. */
static double exponent_of(ad_use use)
{
    const ad_instr *second = &use.code[use.code[use.user].args[1]];
    return second->kind == AD_CONSTANT ? second->constant : NAN;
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
    /* A square root's cube is flat at 0. */
    if ((user->op == AD_OP_POW || user->op == AD_OP_POWI) && use.k == 0 && exponent_of(use) > 2 &&
        ad_root_within(use.code, operand))
        return AD_ZERO_STRUCTURAL;
    const ad_zero_kind kind = ad_op_zero_kind(user->op, use.k);
    if (kind == AD_ZERO_TAIL)
        return singularities[operand] & AD_QUANTILE ? AD_ZERO_INCIDENTAL : AD_ZERO_STRUCTURAL;
    if (kind == AD_ZERO_FACTOR && singularities[user->args[1 - use.k]] & (AD_ROOT | AD_CONE))
        return AD_ZERO_INCIDENTAL;
    /* The slope of a masked product is taken without the mask, so its zeros are the factor's. */
    if (user->op == AD_OP_CHAIN && ad_applies(&use.code[user->args[1]], AD_OP_MASK))
        return AD_ZERO_INCIDENTAL;
    return kind == AD_ZERO_ALWAYS ? AD_ZERO_STRUCTURAL : kind;
}

ad_term ad_use_slope(ad_builder *builder, ad_use use, const ad_ref *names)
{
    const ad_instr *user = &use.code[use.user];
    ad_instr renamed = ad_instr_renamed(*user, names);
    /* A mask holds where the outer derivative is 0. How that derivative varies is not masked:
     * y sqrt(x) has the slope 0 for x at the origin, but an infinite mixed derivative. */
    if (user->op == AD_OP_CHAIN && ad_applies(&use.code[user->args[1]], AD_OP_MASK))
        renamed.args[1] = names[use.code[user->args[1]].args[0]];
    return ad_term_of(builder,
                      ad_emit_slope(builder, user->op, renamed.args, names[use.user], use.k));
}
