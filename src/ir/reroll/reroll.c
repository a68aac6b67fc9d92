/* The rounds of rerolling: see reroll.h. */
#include "ir/reroll/reroll.h"

#include "ir/reroll/choose.h"
#include "ir/reroll/compare.h"
#include "ir/verify.h"

enum {
    /* A round finds one more level of nesting, or one more loop of a chain in which each reads the
     * array that the last has filled. */
    MOST_ROUNDS = 8
};

/* Replaces the code by one with more loops, if it finds any that pay. */
static ad_status roll_once(ad_ir *function, ad_reroll_policy policy, bool *rolled)
{
    *rolled = false;
    AD_SCOPED_OUTLINE outline = {0};
    AD_TRY(ad_outline_make(function, &outline));
    AD_SCOPED_LOOP_PLANS plans = {0};
    AD_TRY(ad_choose_loops(&outline, policy, &plans));
    if (!plans.count)
        return AD_OK;
    AD_SCOPED_ROLLED written = {0};
    AD_TRY(ad_write_loops(&outline, plans.items, plans.count, &written));
    AD_TRY(ad_compare_rolled(&outline, &written, rolled));
    return *rolled ? ad_builder_finish(&written.builder, "reroll", function) : AD_OK;
}

ad_status ad_ir_reroll(ad_ir *function, ad_reroll_policy policy, bool *rolled)
{
    *rolled = false;
    for (int round = 0; round < MOST_ROUNDS && function->code.count >= policy.least_run; round++) {
        bool has_rolled;
        AD_TRY(roll_once(function, policy, &has_rolled));
        if (!has_rolled)
            break;
        *rolled = true;
    }
    return AD_OK;
}
