/* Dead code elimination, with which most passes end. It drops what no effect depends on, and
 * renumbers the rest:
 *
 *     v1 = load port0[0]             v1 = load port0[0]
 *     v2 = sin v1              ->    v2 = cos v1
 *     v3 = cos v1                    v3:  store port1[0], v2
 *     v4:  store port1[0], v3 */
#include "ir/liveness.h"
#include "ir/passes/passes.h"
#include "ir/verify.h"

static ad_status drop_dead_code(ad_ir *ir)
{
    AD_SCOPED bool *live = ad_array_new(ir->code.count, sizeof *live);
    AD_SCOPED ad_ref *names = ad_array_new(ir->code.count, sizeof *names);
    if (!live || !names)
        return ad_fail_memory();
    ad_instr *code = ir->code.items;
    for (size_t i = 0; i < ir->code.count; i++)
        live[i] = i == AD_REF_ZERO || ad_has_effect(&code[i]);
    AD_TRY(ad_ir_mark_needed(ir, live));
    ad_ref length = 0;
    for (size_t i = 0; i < ir->code.count; i++) {
        /* A live call keeps all its results, because its pullback is given them. */
        const bool is_of_live_call = code[i].kind == AD_CALL_RESULT && live[code[i].args[AD_LINK]];
        if (live[i] || is_of_live_call) {
            code[length] = ad_instr_renamed(code[i], names);
            names[i] = length++;
        }
    }
    ir->code.count = length;
    return AD_OK;
}

ad_status ad_ir_finish_pass(ad_ir *ir, const char *pass)
{
    /* Code that cannot be walked cannot be pruned either, so it is dumped and refused as it is. */
    const bool is_broken = ad_ir_verifying() && ad_ir_verify_walkable(ir, pass) != AD_OK;
    if (!is_broken)
        AD_TRY(drop_dead_code(ir));
    return ad_ir_check_pass(ir, pass);
}

ad_status ad_ir_prune(ad_ir *ir)
{
    return ad_ir_finish_pass(ir, "prune");
}
