#include "ir/passes/passes.h"
#include "ir/passes/relax.h"

/* Further back, fusing would keep two values alive for long instead of one. */
enum {
    MAX_DISTANCE = 32
};

/* Tries to absorb operand k of a sum or difference. */
static bool absorb(ad_instr *code, ad_ref i, int k, const uint32_t *uses)
{
    ad_instr *sum = &code[i];
    const ad_ref ref = sum->args[k];
    const ad_instr *product = &code[ref];
    const bool subtracts = sum->op == AD_OP_SUB;
    if (product->kind != AD_APPLY || ad_op_relaxed(product->op) != AD_OP_MUL || !product->derived ||
        uses[ref] != 1 || i - ref > MAX_DISTANCE)
        return false;
    if (product->op == AD_OP_CHAIN)
        sum->op = subtracts ? AD_OP_CHAINSUB : AD_OP_CHAINADD;
    else if (product->op == AD_OP_MULZ)
        sum->op = subtracts ? AD_OP_MULSUBZ : AD_OP_MULADDZ;
    else
        sum->op = subtracts ? AD_OP_MULSUB : AD_OP_MULADD;
    sum->args[2] = sum->args[1 - k];
    sum->args[0] = product->args[0];
    sum->args[1] = product->args[1];
    return true;
}

ad_status ad_ir_contract(ad_ir *ir)
{
    AD_SCOPED uint32_t *uses = ad_ir_use_counts(ir);
    if (!uses)
        return ad_fail_memory();
    ad_instr *code = ir->code.items;
    for (ad_ref i = 0; i < ir->code.count; i++) {
        const bool adds = ad_applies(&code[i], AD_OP_ADD);
        if (code[i].derived && (adds || ad_applies(&code[i], AD_OP_SUB)) &&
            !absorb(code, i, 1, uses) && adds)
            absorb(code, i, 0, uses);
    }
    return ad_ir_finish_pass(ir, "contract");
}
