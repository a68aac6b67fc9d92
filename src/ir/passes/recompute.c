/* The forward code is cut into stretches. Values that pass between stretches are
 * kept; the sweep computes the others again, just before it needs them. */
#include "ir/passes/passes.h"

typedef struct rewrite {
    const ad_ir *old;
    ad_ir *new;
    ad_ref *names; /* in the new code; 0 for a value that is yet to be computed again */
    AD_VECTOR(ad_ref) pending;
} rewrite;

static ad_ref missing_operand(const rewrite *r, ad_ref i)
{
    for (int k = 0; k < 3; k++) {
        const ad_ref arg = r->old->code.items[i].args[k];
        if (arg && !r->names[arg])
            return arg;
    }
    return 0;
}

static ad_status append_with_operands(rewrite *r, ad_ref root)
{
    for (ad_ref i = root;;) {
        const ad_ref missing = missing_operand(r, i);
        if (missing) {
            if (!ad_vector_push(&r->pending, i))
                return ad_fail_memory();
            i = missing;
            continue;
        }
        AD_TRY(
            ad_ir_append(r->new, ad_instr_renamed(r->old->code.items[i], r->names), &r->names[i]));
        if (!r->pending.count)
            return AD_OK;
        i = r->pending.items[--r->pending.count];
    }
}

static ad_status mark_kept(const ad_ir *ir, ad_ref reverse_start, ad_recompute_policy policy,
                           bool *kept)
{
    AD_SCOPED uint32_t *segment = ad_array_new(reverse_start, sizeof *segment);
    uint32_t count = 0;
    if (!segment)
        return ad_fail_memory();
    AD_TRY(ad_ir_cut(ir, 0, reverse_start, kept, policy.segment, segment, &count));
    for (ad_ref i = 1; i < reverse_start; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (instr->kind == AD_APPLY ? ad_instr_cost(instr) >= policy.keep
                                    : !policy.reload || !ad_is_rematerialisable(ir, instr))
            kept[i] = true;
        kept[i] |= segment[i] == count - 1;
        for (int k = 0; k < 3; k++) {
            const ad_ref arg = instr->args[k];
            kept[arg] |= segment[arg] != segment[i] && ir->code.items[arg].kind == AD_APPLY;
        }
    }
    return AD_OK;
}

static ad_status rewrite_code(rewrite *r, ad_ref reverse_start, const bool *kept)
{
    for (ad_ref i = 0; i < r->old->code.count; i++) {
        if (i == reverse_start)
            for (ad_ref j = 0; j < reverse_start; j++)
                r->names[j] = kept[j] ? r->names[j] : 0;
        AD_TRY(append_with_operands(r, i));
    }
    return ad_ir_finish_pass(r->new, "recompute");
}

ad_status ad_ir_recompute(ad_ir *ir, ad_recompute_policy policy)
{
    const ad_ref reverse_start = ad_ir_reverse_start(ir);
    /* Nothing may come between the parts of a call. */
    if (!reverse_start || ir->functions.count)
        return AD_OK;
    AD_SCOPED bool *kept = ad_ir_uniform(ir);
    AD_SCOPED ad_ref *names = ad_array_new(ir->code.count, sizeof *names);
    if (!kept || !names)
        return ad_fail_memory();
    AD_TRY(mark_kept(ir, reverse_start, policy, kept));
    AD_SCOPED_IR new = {0};
    AD_TRY(ad_ir_copy_declarations(ir, &new));
    rewrite r = {.old = ir, .new = &new, .names = names};
    const ad_status status = rewrite_code(&r, reverse_start, kept);
    free(r.pending.items);
    if (status == AD_OK)
        ad_ir_move(&new, ir);
    return status;
}
