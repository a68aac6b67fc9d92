#include "program/passes.h"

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
    if (op == AD_OP_MULZ)
        return AD_OP_MUL;
    if (op == AD_OP_MULADDZ)
        return AD_OP_MULADD;
    return op == AD_OP_MULSUBZ ? AD_OP_MULSUB : op;
}

ad_status ad_ir_relax(ad_ir *ir, bool *changed)
{
    AD_SCOPED bool *strict = ad_array_new(ir->code.count, sizeof *strict);
    if (!strict)
        return ad_fail_memory();
    *changed = false;
    for (size_t i = ir->code.count; i-- > 0;) {
        ad_instr *instr = &ir->code.items[i];
        for (int k = 0; k < 3; k++)
            strict[instr->args[k]] |=
                !reports_nan(instr, k) && (strict[i] || !passes_nan_on(instr, k));
        if (instr->kind == AD_APPLY && instr->derived && !strict[i]) {
            *changed |= ad_op_relaxed(instr->op) != instr->op;
            instr->op = ad_op_relaxed(instr->op);
        }
    }
    return AD_OK;
}
