#include "ir/passes/passes.h"

/* live[i - begin] is how many values from before i are used at i or later. */
static void count_live(const ad_ir *ir, ad_ref begin, ad_ref end, const bool *ignored, bool *seen,
                       uint32_t *live)
{
    uint32_t count = 0;
    for (ad_ref i = end; i-- > begin;) {
        const ad_instr *instr = &ir->code.items[i];
        count -= seen[i];
        for (int k = 0; !ignored[i] && k < 3; k++) {
            const ad_ref arg = instr->args[k];
            if (arg >= begin && !seen[arg] && !ignored[arg] &&
                !ad_is_rematerialisable(ir, &ir->code.items[arg])) {
                seen[arg] = true;
                count++;
            }
        }
        live[i - begin] = count;
    }
}

ad_status ad_ir_cut(const ad_ir *ir, ad_ref begin, ad_ref end, const bool *ignored, unsigned cost,
                    uint32_t *segment, uint32_t *count)
{
    AD_SCOPED bool *seen = ad_array_new(end, sizeof *seen);
    AD_SCOPED uint32_t *live = ad_array_new(end - begin, sizeof *live);
    if (!seen || !live)
        return ad_fail_memory();
    count_live(ir, begin, end, ignored, seen, live);
    for (ad_ref first = begin; first < end; ++*count) {
        ad_ref cut = end, i = first;
        for (uint64_t spent = 0; i < end && (cut == end || spent <= cost + cost / 4); i++) {
            if (spent >= cost - cost / 4 && (cut == end || live[i - begin] <= live[cut - begin]))
                cut = i;
            spent += ignored[i] ? 0 : ad_instr_cost(&ir->code.items[i]);
        }
        if (i == end)
            cut = end;
        while (first < cut)
            segment[first++] = *count;
    }
    return AD_OK;
}
