/* Finds the products whose repairs can be dropped. relax.h gives the rule and an example.
 *
 * A walk from the last instruction to the first marks a value *strict* if a NaN in it could go
 * unseen, as it does under a comparison or an fmax. A strict product keeps its repair. Carries and
 * arrays hand a NaN on unchanged, so what is put into one is strict if anything taken out is. */
#include "ir/passes/relax.h"

#include "ir/fixpoint.h"
#include "ir/verify.h"

ad_op ad_op_relaxed(ad_op op)
{
    switch (op) {
    case AD_OP_MULZ:
    case AD_OP_CHAIN:
        return AD_OP_MUL;
    case AD_OP_MULADDZ:
    case AD_OP_CHAINADD:
        return AD_OP_MULADD;
    case AD_OP_MULSUBZ:
    case AD_OP_CHAINSUB:
        return AD_OP_MULSUB;
    default:
        return op;
    }
}

/* Whether a NaN in operand k either makes the instruction's value NaN, or has no bearing on it. */
static bool passes_nan_on(const ad_instr *instr, int k)
{
    switch (instr->kind) {
    case AD_APPLY:
        return ad_op_has(instr->op, AD_PASSES_NAN) || (instr->op == AD_OP_SELECT && k > 0);
    case AD_CARRY:
    case AD_NEXT:
    case AD_RESULT:
        return true;
    case AD_GET:
    case AD_SET:
    case AD_ADD_TO:
        return k != AD_THE_INDEX;
    default:
        return false;
    }
}

/* Whether the caller of the code gets to see a NaN in operand k. */
static bool reports_nan(const ad_instr *instr, int k)
{
    if (ad_instr_has(instr, AD_WRITES_PORT | AD_REDUCES) || instr->kind == AD_STORE_ARRAY)
        return k == AD_VALUE;
    return ad_applies(instr, AD_OP_NE) && instr->derivative_only &&
           instr->args[0] == instr->args[1];
}

static bool has_square_root(const ad_ir *ir)
{
    for (size_t i = 0; i < ir->code.count; i++)
        if (ad_applies(&ir->code.items[i], AD_OP_SQRT))
            return true;
    return false;
}

/* Whether a factor of the product is the slope of fmax(x, 0). In sqrt(fmax(x, 0)) that product
 * needs its repair for every negative x, so relaxing it would only cause second runs. */
static bool has_clamp(const ad_instr *code, const ad_instr *product)
{
    for (int k = 0; k < 2; k++) {
        const ad_instr *factor = &code[product->args[k]];
        if (ad_applies(factor, AD_OP_FMAX_SLOPE) && factor->args[1] == AD_REF_ZERO)
            return true;
    }
    return false;
}

/* What the relaxed code asks of a value. Each includes the one before it. */
typedef enum need {
    UNNEEDED, /* as a mask is, if all its products are relaxed */
    LENIENT,
    STRICT
} need;

/* Gives the instruction as it is in the relaxed code, where this much is asked of it. */
static ad_instr relaxed(const ad_instr *code, ad_instr instr, need asked, bool keeps_clamps)
{
    const bool has_repair =
        instr.kind == AD_APPLY && instr.derivative_only && ad_op_has(instr.op, AD_REPAIRED);
    if (!has_repair || asked == STRICT || (keeps_clamps && has_clamp(code, &instr)))
        return instr;
    instr.op = ad_op_relaxed(instr.op);
    const ad_instr *inner = &code[instr.args[1]];
    if (ad_applies(inner, AD_OP_MASK))
        instr.args[1] = inner->args[0];
    return instr;
}

static void find_needs(const ad_ir *ir, bool keeps_clamps, uint8_t *needs)
{
    const ad_instr *code = ir->code.items;
    for (ad_fixpoint walk = ad_fixpoint_backwards(ir); ad_fixpoint_advance(&walk);) {
        const ad_ref assigned = ad_assigned_by(&code[walk.at]);
        const need own = needs[assigned != AD_REF_NONE ? assigned : walk.at];
        if (own == UNNEEDED && code[walk.at].kind == AD_APPLY)
            continue;
        const ad_instr instr = relaxed(code, code[walk.at], own, keeps_clamps);
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = instr.args[k];
            const bool is_seen =
                reports_nan(&instr, k) || (own != STRICT && passes_nan_on(&instr, k));
            const need asked = is_seen ? LENIENT : STRICT;
            if (asked > needs[operand]) {
                needs[operand] = (uint8_t)asked;
                walk.repeat |= asked == STRICT && ad_is_assignable(&code[operand]);
            }
        }
    }
}

ad_status ad_ir_relax(ad_ir *ir, bool *changed)
{
    AD_SCOPED uint8_t *needs = ad_array_new(ir->code.count, sizeof *needs);
    if (!needs)
        return ad_fail_memory();
    const bool keeps_clamps = has_square_root(ir);
    find_needs(ir, keeps_clamps, needs);
    ad_instr *code = ir->code.items;
    *changed = false;
    for (size_t i = 0; i < ir->code.count; i++) {
        const ad_instr instr = relaxed(code, code[i], needs[i], keeps_clamps);
        *changed |= instr.op != code[i].op;
        code[i] = instr;
    }
    return ad_ir_check_pass(ir, "relax");
}
