/* Cuts long code into segments of about equal cost, at the places where few values are live.
 *
 * Every value that crosses a cut must be kept in memory: between two GPU kernels, between two
 * compiled segments on the CPU, or for the reverse sweep. So each cut goes where the fewest do,
 * among the places that give its segment between 3/4 and 5/4 of the cost that was asked for:
 *
 *     v2 = sin v1
 *     v3 = cos v1          a cut after this would keep v2 and v3
 *     v4 = mul v2, v3      a cut after this keeps only v4
 *     v5 = exp v4
 *
 * A region and its results are one unit, which is never cut. It costs what its code does once,
 * since what a segment must limit is the size of its code and the number of its values. */
#include "ir/liveness.h"
#include "ir/passes/passes.h"

/* For each i in [begin, end), at index i - begin: how many values of [begin, i) are used in
 * [i, end). A local array counts as its elements. Returns NULL if memory is short. */
static uint64_t *count_live_values(const ad_ir *ir, ad_ref begin, ad_ref end, const bool *ignored)
{
    AD_SCOPED uint32_t *times = ad_array_new(ir->code.count, sizeof *times);
    for (ad_ref i = begin; times && i < end; i++)
        times[i] = ignored[i] ? 0 : i;
    AD_SCOPED uint32_t *last_uses = times ? ad_ir_last_uses(ir, times) : NULL;
    uint64_t *live = last_uses ? ad_array_new(end - begin + 1, sizeof *live) : NULL;
    if (!live)
        return NULL;
    /* Each entry first holds the change in the count at its place, and then the running sum. */
    for (ad_ref i = begin; i < end; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if (last_uses[i] > i && !ignored[i] && !ad_is_rematerialisable(ir, instr)) {
            const uint32_t doubles = instr->kind == AD_ARRAY ? instr->size : 1;
            live[i + 1 - begin] += doubles;
            live[last_uses[i] + 1 - begin] -= doubles;
        }
    }
    for (ad_ref i = 1; i < end - begin; i++)
        live[i] += live[i - 1];
    return live;
}

/* Returns the position after the instruction or the region that begins at i, and adds its cost. */
static ad_ref pass_unit(const ad_ir *ir, ad_ref i, ad_ref end, const bool *ignored, uint64_t *spent)
{
    int64_t depth = 0;
    do {
        const ad_instr *instr = &ir->code.items[i];
        depth += ad_instr_has(instr, AD_OPENS_REGION);
        depth -= instr->kind == AD_END;
        *spent += ignored[i] ? 0 : ad_instr_cost(instr);
        i++;
    } while (i < end && (depth > 0 || ir->code.items[i].kind == AD_RESULT));
    return i;
}

ad_status ad_ir_cut(const ad_ir *ir, ad_ref begin, ad_ref end, const bool *ignored, unsigned cost,
                    uint32_t *segment, uint32_t *count)
{
    AD_SCOPED uint64_t *live = count_live_values(ir, begin, end, ignored);
    if (!live)
        return ad_fail_memory();
    const uint64_t least = cost - cost / 4, most = cost + cost / 4;
    for (ad_ref first = begin; first < end; ++*count) {
        ad_ref cut = end, i = first;
        for (uint64_t spent = 0; i < end && (cut == end || spent <= most);) {
            if (spent >= least && (cut == end || live[i - begin] <= live[cut - begin]))
                cut = i;
            i = pass_unit(ir, i, end, ignored, &spent);
        }
        /* If all the rest fits, a cut would only leave a small last segment. */
        if (i == end)
            cut = end;
        for (; first < cut; first++)
            segment[first] = *count;
    }
    return AD_OK;
}
