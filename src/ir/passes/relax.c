/* Repairing a product of 0 and infinity costs more than the product, and is seldom needed. This
 * pass writes code without the repairs, which its callers run first:
 *
 *     x' = chain(r', mask(s, c))    ->    x' = r' * s
 *
 * That code gives the same bits wherever it gives no NaN. */
#include "ir/passes/passes.h"

bool ad_op_passes_nan(ad_op op)
{
    return op <= AD_OP_FMA || (op >= AD_OP_MULZ && op <= AD_OP_MULSUBZ);
}

/* Whether a NaN in operand k either makes the instruction's value NaN, or has no
 * bearing on it. */
static bool passes_nan_on(const ad_instr *instr, int k)
{
    return instr->kind == AD_APPLY &&
           (ad_op_passes_nan(instr->op) || (instr->op == AD_OP_SELECT && k > 0));
}

static bool reports_nan(const ad_instr *instr, int k)
{
    if (instr->kind == AD_STORE || instr->kind == AD_SCATTER || instr->kind == AD_REDUCE)
        return k == AD_VALUE;
    return ad_applies(instr, AD_OP_NE) && instr->derived && instr->args[0] == instr->args[1];
}

ad_op ad_op_relaxed(ad_op op)
{
    if (op == AD_OP_MULZ || op == AD_OP_CHAIN)
        return AD_OP_MUL;
    if (op == AD_OP_MULADDZ || op == AD_OP_CHAINADD)
        return AD_OP_MULADD;
    return op == AD_OP_MULSUBZ || op == AD_OP_CHAINSUB ? AD_OP_MULSUB : op;
}

static bool has_square_root(const ad_ir *ir)
{
    for (size_t i = 0; i < ir->code.count; i++)
        if (ad_applies(&ir->code.items[i], AD_OP_SQRT))
            return true;
    return false;
}

/* Whether a factor of the product is the slope of fmax(x, 0). Under a square root, that product
 * needs its repair in the ordinary course of things. */
static bool has_clamp(const ad_instr *code, const ad_instr *product)
{
    for (int k = 0; k < 2; k++)
        if (ad_applies(&code[product->args[k]], AD_OP_SHARE) && !code[product->args[k]].args[1])
            return true;
    return false;
}

ad_status ad_ir_relax(ad_ir *ir, bool *changed)
{
    AD_SCOPED bool *strict = ad_array_new(ir->code.count, sizeof *strict);
    if (!strict)
        return ad_fail_memory();
    const bool keeps_clamps = has_square_root(ir);
    *changed = false;
    for (size_t i = ir->code.count; i-- > 0;) {
        ad_instr *instr = &ir->code.items[i];
        if (instr->kind == AD_APPLY && instr->derived && !strict[i] &&
            ad_op_relaxed(instr->op) != instr->op &&
            !(keeps_clamps && has_clamp(ir->code.items, instr))) {
            *changed = true;
            instr->op = ad_op_relaxed(instr->op);
            const ad_instr *inner = &ir->code.items[instr->args[1]];
            if (ad_applies(inner, AD_OP_MASK))
                instr->args[1] = inner->args[0];
        }
        for (int k = 0; k < 3; k++)
            strict[instr->args[k]] |=
                !reports_nan(instr, k) && (strict[i] || !passes_nan_on(instr, k));
    }
    return AD_OK;
}
