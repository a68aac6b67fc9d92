/* The rounds of rerolling: see reroll.h. */
#include "ir/reroll/reroll.h"

#include "ir/reroll/choose.h"
#include "ir/reroll/compare.h"
#include "ir/reroll/pool.h"
#include "ir/reroll/rows.h"

enum {
    /* A round finds one more level of nesting, or one more loop of a chain in which each reads the
     * array that the last has filled. */
    MOST_ROUNDS = 8,
    /* Longer code gets another round only if the last took off a quarter, so the time stays linear.
     */
    LONG_CODE = 1 << 17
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
    for (size_t k = 0; k < plans.count; k++)
        AD_TRY(ad_find_rows(&plans.items[k], policy.may_vary_bounds));
    AD_SCOPED_ROLLED written = {0};
    AD_TRY(ad_write_loops(&outline, plans.items, plans.count, &written));
    AD_TRY(ad_compare_rolled(&outline, &written, rolled));
    return *rolled ? ad_builder_finish(&written.builder, "reroll", function) : AD_OK;
}

static ad_status roll(ad_ir *function, ad_reroll_policy policy, bool *rolled)
{
    for (int round = 0; round < MOST_ROUNDS && function->code.count >= policy.least_run; round++) {
        const size_t before = function->code.count;
        bool has_rolled;
        AD_TRY(roll_once(function, policy, &has_rolled));
        if (!has_rolled)
            break;
        *rolled = true;
        if (before > LONG_CODE && function->code.count > before - before / 4)
            break;
    }
    return AD_OK;
}

/* The reverse sweep of an array that is written again costs more, so arrays are pooled only where
 * that lets much more be rolled. */
ad_status ad_ir_reroll(ad_ir *function, ad_reroll_policy policy, bool *rolled)
{
    const size_t long_code = AD_MAX(policy.least_run, policy.worth_doubling);
    AD_SCOPED_IR pooled = {0};
    if (function->code.count > long_code && !ad_ir_is_straight_line(function))
        AD_TRY(ad_ir_pool_arrays(function, &pooled));
    *rolled = false;
    AD_TRY(roll(function, policy, rolled));
    bool has_rolled_pooled = false;
    if (function->code.count > long_code)
        AD_TRY(roll(&pooled, policy, &has_rolled_pooled));
    if (has_rolled_pooled && 2 * pooled.code.count < function->code.count) {
        ad_ir_move(&pooled, function);
        *rolled = true;
    }
    return AD_OK;
}
