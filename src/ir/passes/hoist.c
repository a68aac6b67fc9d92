/* Loop-invariant code motion. A body is traced as it was written, so it repeats in every turn what
 * does not depend on the turn. This moves such instructions in front of the outermost loop that
 * they can leave. It also replaces a carry that never changes by its first value:
 *
 *     v3 = loop 0, 9                      v3 = sqrt v2
 *       v4 = carry v1, of v3              v4 = loop 0, 9
 *       v5 = carry v2, of v3                v5 = carry v1, of v4
 *       v6 = sqrt v5                ->      v6 = mul v5, v3
 *       v7 = mul v4, v6                     next v6, of v5
 *       next v7, of v4                    end of v4
 *       next v5, of v5
 *     end of v3
 *
 * An if is there to be skipped, so work leaves one only on its way out of a loop. Constants, loads
 * and the declarations of read-only arrays cost next to nothing, and leave every region. */
#include "ir/passes/passes.h"
#include "ir/ranges.h"
#include "ir/regions.h"

/* Where one instruction goes. */
typedef struct motion {
    ad_ref same_as; /* the value that stands for it, which may be itself */
    ad_ref scope;   /* the region in which it may be used once it has moved */
    bool moves;
    /* The instructions that move in front of one opener are a list, in the order of the code. */
    ad_ref first_arrival, last_arrival, next_arrival;
} motion;

static ad_ref resolved(const motion *motions, ad_ref value)
{
    while (motions[value].same_as != value)
        value = motions[value].same_as;
    return value;
}

/* An inner region ends first, so a value that passes through it unchanged is seen to do so. */
static void find_unchanged_carries(const ad_ir *ir, motion *motions)
{
    for (ad_ref i = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        const ad_ref link = instr->args[AD_LINK];
        motions[i].same_as = i;
        if (instr->kind == AD_RESULT && motions[link].same_as != link)
            motions[i].same_as = link;
        if (instr->kind != AD_NEXT)
            continue;
        const ad_ref first = resolved(motions, ir->code.items[link].args[AD_VALUE]);
        const ad_ref next = resolved(motions, instr->args[AD_VALUE]);
        if (next == link || next == first)
            motions[link].same_as = first;
    }
}

/* Whether the instruction may run where the region around it would have been skipped. */
static bool is_safe_anywhere(const ad_ir *ir, const ad_instr *instr)
{
    if (ad_is_ordered(ir, instr))
        return false;
    if (ad_instr_has(instr, AD_READS_PORT))
        return instr->args[AD_ROW] == AD_REF_UNUSED && ad_is_rematerialisable(ir, instr);
    if (instr->kind != AD_GET)
        return true;
    const ad_range_of_value index = ad_ir_range(ir, instr->args[AD_THE_INDEX]);
    return index.least >= 0 && index.most < ir->code.items[instr->args[AD_THE_ARRAY]].size;
}

/* The opener in front of which the instruction is to be written, or AD_REF_NONE if it stays. */
static ad_ref destination(const ad_ir *ir, const ad_regions *regions, const motion *motions,
                          ad_ref i)
{
    const ad_instr *instr = &ir->code.items[i];
    if (regions->owner[i] == AD_REF_NONE || !is_safe_anywhere(ir, instr))
        return AD_REF_NONE;
    ad_ref innermost = AD_REF_NONE, opener = AD_REF_NONE;
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        innermost = AD_MAX(innermost, motions[resolved(motions, instr->args[k])].scope);
    const bool is_free = ad_is_constant(instr) || ad_instr_has(instr, AD_READS_PORT | AD_IS_ARRAY);
    for (ad_ref region = regions->owner[i]; region > innermost; region = regions->owner[region])
        if (is_free || ir->code.items[region].kind == AD_LOOP)
            opener = region;
    return opener;
}

static void plan(const ad_ir *ir, const ad_regions *regions, motion *motions)
{
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_ref opener = destination(ir, regions, motions, i);
        motions[i].moves = opener != AD_REF_NONE;
        motions[i].scope = motions[i].moves ? regions->owner[opener] : ad_scope_of(ir, regions, i);
        if (!motions[i].moves)
            continue;
        motion *list = &motions[opener];
        if (list->first_arrival == AD_REF_NONE)
            list->first_arrival = i;
        else
            motions[list->last_arrival].next_arrival = i;
        list->last_arrival = i;
    }
}

static void copy(ad_builder *builder, const ad_ir *ir, const motion *motions, ad_ref *names,
                 ad_ref i)
{
    ad_instr instr = ir->code.items[i];
    const bool is_of_unchanged_carry =
        instr.kind == AD_NEXT && motions[instr.args[AD_LINK]].same_as != instr.args[AD_LINK];
    if (motions[i].same_as != i || is_of_unchanged_carry)
        return;
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        instr.args[k] = resolved(motions, instr.args[k]);
    names[i] = ad_emit_copy(builder, &instr, names);
}

static ad_status move_invariants(ad_ir *ir)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(ir);
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    AD_SCOPED motion *motions = ad_array_new(ir->code.count, sizeof *motions);
    AD_SCOPED ad_ref *names = ad_array_new(ir->code.count, sizeof *names);
    if (!motions || !names)
        return ad_fail_memory();
    find_unchanged_carries(ir, motions);
    plan(ir, &regions, motions);
    for (ad_ref i = 1; i < ir->code.count; i++) {
        for (ad_ref moved = motions[i].first_arrival; moved; moved = motions[moved].next_arrival)
            copy(&builder, ir, motions, names, moved);
        if (!motions[i].moves)
            copy(&builder, ir, motions, names, i);
    }
    return ad_builder_finish(&builder, "hoist", ir);
}

ad_status ad_ir_hoist(ad_ir *ir)
{
    if (ad_ir_is_straight_line(ir))
        return AD_OK;
    AD_TRY(move_invariants(ir));
    return ad_ir_unroll(ir, 0, ir);
}
