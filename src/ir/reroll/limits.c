/* Keeps rerolling from parting a root and its square. The derivative passes take the limit of
 * such a pair only if they see both (passes/root_limits.c), and a carry or an array hides one from
 * the other:
 *
 *     for (...) { s += r * r; r = sqrt(q); }
 *
 * Where that would happen, the limits are taken first, and the result is rolled up. */
#include "ir/passes/passes.h"
#include "ir/regions.h"
#include "ir/reroll/reroll.h"
#include "ir/singular.h"

/* Counts the pairs that are in sight, each as often as its loops may run it. */
static ad_status count_pairs(const ad_ir *ir, double *count)
{
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    *count = 0;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        if (ad_root_under(ir->code.items, i) == AD_REF_NONE)
            continue;
        double runs = 1;
        for (ad_ref r = regions.owner[i]; r != AD_REF_NONE; r = regions.owner[r])
            runs *= ir->code.items[r].kind == AD_LOOP ? ir->code.items[r].size : 1;
        *count += runs;
    }
    return AD_OK;
}

ad_status ad_ir_reroll_with_limits(ad_ir *function, ad_reroll_policy policy, bool *rolled)
{
    double before, after;
    AD_TRY(count_pairs(function, &before));
    if (before == 0)
        return ad_ir_reroll(function, policy, rolled);
    AD_SCOPED_IR attempt = {0};
    AD_TRY(ad_ir_copy(function, &attempt));
    AD_TRY(ad_ir_reroll(&attempt, policy, rolled));
    AD_TRY(count_pairs(&attempt, &after));
    if (after < before) {
        ad_ir_free(&attempt);
        AD_TRY(ad_ir_take_limits(function, &attempt));
        AD_TRY(ad_ir_reroll(&attempt, policy, rolled));
    }
    if (*rolled)
        ad_ir_move(&attempt, function);
    return AD_OK;
}
