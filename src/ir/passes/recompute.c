/* Rematerialisation: makes the reverse sweep compute forward values again.
 *
 * A sweep reads nearly every value of the forward code, last first, so all of them are live where
 * it begins. In long code they do not fit the registers or the cache. This pass cuts the forward
 * code into segments, and keeps little but the values that pass from one segment to another. The
 * sweep computes each of the others again, just before it first needs it:
 *
 *     v2 = mul v1, v1                v2 = mul v1, v1
 *     v3 = sin v2                    v3 = sin v2
 *     ...                            ...
 *     begin_reverse            ->    begin_reverse
 *     ...                            ...
 *                                    v9 = mul v1, v1
 *     v9 = cos v2                    v10 = cos v9
 *
 * A region is never repeated, and nor is an access to a local array, so all of those stay in order.
 * What a region of the sweep needs is computed before it, and not in each turn.
 *
 * It appends instructions itself, since a builder would merge each copy with its original. */
#include "ir/liveness.h"
#include "ir/passes/passes.h"
#include "ir/regions.h"

typedef struct rewrite {
    const ad_ir *old;
    ad_ir *new;
    ad_ref *names; /* in the new code; AD_REF_NONE for a value that must be computed again */
    AD_VECTOR(ad_ref) waiting; /* instructions whose operands are being computed again */
} rewrite;

/* An operand of instruction i that has no name in the new code, or AD_REF_NONE. */
static ad_ref missing_operand(const rewrite *r, ad_ref i)
{
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_ref arg = r->old->code.items[i].args[k];
        if (arg != AD_REF_ZERO && r->names[arg] == AD_REF_NONE)
            return arg;
    }
    return AD_REF_NONE;
}

/* Copies instruction `root`, after those of its operands that are missing, and theirs. A chain of
 * them can be as long as a segment, so the search keeps its own stack. */
static ad_status append_with_operands(rewrite *r, ad_ref root)
{
    for (ad_ref i = root;;) {
        const ad_ref missing = missing_operand(r, i);
        if (missing != AD_REF_NONE) {
            if (!ad_vector_push(&r->waiting, i))
                return ad_fail_memory();
            i = missing;
            continue;
        }
        const ad_instr copy = ad_instr_renamed(r->old->code.items[i], r->names);
        AD_TRY(ad_ir_append(r->new, copy, &r->names[i]));
        if (!r->waiting.count)
            return AD_OK;
        i = r->waiting.items[--r->waiting.count];
    }
}

/* Computes again what the outermost region that opens here needs from the forward code. */
static ad_status append_inputs(rewrite *r, ad_ref opener, ad_ref end)
{
    for (ad_ref i = opener; i <= end; i++) {
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            const ad_ref arg = r->old->code.items[i].args[k];
            if (arg != AD_REF_ZERO && arg < opener && r->names[arg] == AD_REF_NONE)
                AD_TRY(append_with_operands(r, arg));
        }
    }
    return AD_OK;
}

/* Whether the instruction computes its value from its operands alone. */
static bool is_pure(const ad_ir *ir, const ad_instr *instr)
{
    return instr->kind == AD_APPLY || instr->kind == AD_INTEGER ||
           (instr->kind == AD_GET && !ad_is_ordered(ir, instr));
}

/* Marks the forward values that the sweep reads as they are. On entry, `kept` marks those that all
 * items share, which take no room per item. */
static ad_status mark_kept(const ad_ir *ir, ad_ref reverse_start, ad_recompute_policy policy,
                           bool *kept)
{
    AD_SCOPED uint32_t *segment = ad_array_new(ir->code.count, sizeof *segment);
    uint32_t count = 0;
    if (!segment)
        return ad_fail_memory();
    AD_TRY(ad_ir_cut(ir, 0, reverse_start, kept, policy.segment, segment, &count));
    /* The sweep's entries in `segment` are 0, so only forward code counts as a use. */
    AD_SCOPED uint32_t *last_segment = ad_ir_last_uses(ir, segment);
    if (!last_segment)
        return ad_fail_memory();
    for (ad_ref i = 1; i < reverse_start; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (segment[i] == count - 1)
            kept[i] = true; /* the sweep would repeat the last segment at once */
        else if (is_pure(ir, instr))
            kept[i] |= last_segment[i] > segment[i] || ad_instr_cost(instr) >= policy.keep;
        else
            kept[i] |= !policy.reload || !ad_is_rematerialisable(ir, instr);
    }
    return AD_OK;
}

static ad_status rewrite_code(rewrite *r, ad_ref reverse_start, const bool *kept)
{
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(r->old, &regions));
    for (ad_ref i = 0; i < reverse_start; i++)
        AD_TRY(append_with_operands(r, i));
    for (ad_ref i = 0; i < reverse_start; i++)
        if (!kept[i])
            r->names[i] = AD_REF_NONE;
    for (ad_ref i = reverse_start; i < r->old->code.count; i++) {
        if (regions.end[i] != AD_REF_NONE && regions.owner[i] == AD_REF_NONE)
            AD_TRY(append_inputs(r, i, regions.end[i]));
        AD_TRY(append_with_operands(r, i));
    }
    return ad_ir_finish_pass(r->new, "recompute");
}

ad_status ad_ir_recompute(ad_ir *ir, ad_recompute_policy policy)
{
    const ad_ref reverse_start = ad_ir_reverse_start(ir);
    /* An operand that is computed again could land between the parts of a call. */
    if (reverse_start == AD_REF_NONE || ir->functions.count)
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
    free(r.waiting.items);
    if (status == AD_OK)
        ad_ir_move(&new, ir);
    return status;
}
