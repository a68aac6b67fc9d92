#include "ir/passes/passes.h"

/* Operands precede their users, so one backward walk finds all that is live. */
static void mark_live(const ad_ir *ir, bool *live)
{
    live[0] = true;
    for (size_t i = ir->code.count; i-- > 0;) {
        const ad_instr *instr = &ir->code.items[i];
        live[i] |= ad_has_effect(instr);
        for (int k = 0; live[i] && k < 3; k++)
            live[instr->args[k]] = true;
    }
}

ad_status ad_ir_prune(ad_ir *ir)
{
    AD_SCOPED bool *live = ad_array_new(ir->code.count, sizeof *live);
    AD_SCOPED ad_ref *names = ad_array_new(ir->code.count, sizeof *names);
    if (!live || !names)
        return ad_fail_memory();
    mark_live(ir, live);
    ad_instr *code = ir->code.items;
    ad_ref length = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        /* A live call keeps all its results, because its pullback is given them. */
        if (live[i] || (code[i].kind == AD_CALL_RESULT && live[code[i].args[1]])) {
            code[length] = ad_instr_renamed(code[i], names);
            names[i] = length++;
        }
    ir->code.count = length;
    return AD_OK;
}
