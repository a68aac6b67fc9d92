/* Contraction: fuses a product into the one sum or difference that uses it.
 *
 * Adjoint code is mostly of the form x' += y' * slope, and processors do that in one instruction:
 *
 *     v4 = mul v1, v2
 *     v5 = add v3, v4          ->    v4 = muladd v1, v2, v3
 *
 * The fused form may round once where the two rounded twice. So only derivative code is
 * fused, and a function's own values keep the bits that they had on the tape. */
#include "ir/passes/passes.h"
#include "ir/passes/relax.h"

/* In instructions. Fusing keeps the two factors alive until the sum, in place of the one product,
 * which does not pay over a longer distance. */
enum {
    MAX_DISTANCE = 32
};

/* The operation that adds or subtracts this kind of product, and repairs it in the same way. */
static ad_op fused_op(ad_op product, bool subtracts)
{
    if (product == AD_OP_CHAIN)
        return subtracts ? AD_OP_CHAINSUB : AD_OP_CHAINADD;
    if (product == AD_OP_MULZ)
        return subtracts ? AD_OP_MULSUBZ : AD_OP_MULADDZ;
    return subtracts ? AD_OP_MULSUB : AD_OP_MULADD;
}

/* Whether operand k of instruction i is a product that can move into it. One that comes before the
 * latest opener stays, so that it does not move into a loop. */
static bool can_fuse(const ad_instr *code, ad_ref i, int k, const uint32_t *uses, ad_ref opener)
{
    const ad_ref ref = code[i].args[k];
    const ad_instr *product = &code[ref];
    return product->kind == AD_APPLY && ad_op_relaxed(product->op) == AD_OP_MUL &&
           product->derivative_only && uses[ref] == 1 && ref > opener && i - ref <= MAX_DISTANCE;
}

/* Rewrites the sum or difference i in place. The product, its operand k, is left dead. */
static void fuse(ad_instr *code, ad_ref i, int k)
{
    ad_instr *sum = &code[i];
    const ad_instr *product = &code[sum->args[k]];
    sum->op = fused_op(product->op, sum->op == AD_OP_SUB);
    sum->args[2] = sum->args[1 - k];
    sum->args[0] = product->args[0];
    sum->args[1] = product->args[1];
}

ad_status ad_ir_contract(ad_ir *ir)
{
    AD_SCOPED uint32_t *uses = ad_ir_use_counts(ir);
    if (!uses)
        return ad_fail_memory();
    ad_instr *code = ir->code.items;
    ad_ref opener = AD_REF_NONE;
    for (ad_ref i = 0; i < ir->code.count; i++) {
        if (ad_instr_has(&code[i], AD_OPENS_REGION))
            opener = i;
        const bool adds = ad_applies(&code[i], AD_OP_ADD);
        if (!code[i].derivative_only || !(adds || ad_applies(&code[i], AD_OP_SUB)))
            continue;
        /* There are operations for c + a b and c - a b, but none for a b - c. */
        if (can_fuse(code, i, 1, uses, opener))
            fuse(code, i, 1);
        else if (adds && can_fuse(code, i, 0, uses, opener))
            fuse(code, i, 0);
    }
    return ad_ir_finish_pass(ir, "contract");
}
