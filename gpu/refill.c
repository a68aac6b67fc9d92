/* Decides whether a kernel refills its lanes: see refill.h. */
#include "gpu/refill.h"

#include "ir/regions.h"

enum {
    /* A turn must cost this much, in units of ad_instr_cost, to repay the vote that precedes it. */
    LEAST_TURN_COST = 30,
    /* The code around the loop runs at every pause, so it may cost at most this many turns. */
    MOST_TURNS_AROUND = 2
};

/* The code's one outermost loop, or AD_REF_NONE if it has none or several. */
static ad_ref only_loop(const ad_ir *ir, const ad_regions *regions)
{
    ad_ref loop = AD_REF_NONE;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        if (ir->code.items[i].kind != AD_LOOP)
            continue;
        if (loop != AD_REF_NONE || regions->owner[i] != AD_REF_NONE)
            return AD_REF_NONE;
        loop = i;
        i = regions->end[loop];
    }
    return loop;
}

/* Whether running the instruction again, for an item that has paused, could change anything. */
static bool cannot_be_repeated(const ad_ir *ir, const ad_instr *instr)
{
    return instr->kind == AD_ARRAY || instr->kind == AD_TALLY ||
           ad_instr_has(instr, AD_WRITES_PORT) ||
           (ad_has_port(instr) && ir->ports.items[instr->port].rewritten);
}

static bool allows_refill(const ad_ir *ir, const ad_partition *partition, ad_ref loop, ad_ref end)
{
    uint64_t turn_cost = 0, cost_around = 0;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        if ((i < loop && cannot_be_repeated(ir, instr)) || instr->kind == AD_STORE_ARRAY)
            return false;
        if (!partition->uniform[i])
            *(i > loop && i < end ? &turn_cost : &cost_around) += ad_instr_cost(instr);
    }
    return turn_cost >= LEAST_TURN_COST && cost_around <= MOST_TURNS_AROUND * turn_cost;
}

ad_status ad_refill_choose(const ad_ir *ir, ad_partition *partition)
{
    if (!partition->has_control || partition->count != partition->hoisted + 1 ||
        partition->reductions || ad_arrays_need_storage(&partition->arrays))
        return AD_OK;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    AD_SCOPED bool *same = ad_ir_same_in_step(ir);
    if (!same)
        return ad_fail_memory();
    const ad_ref loop = only_loop(ir, &regions), end = regions.end[loop];
    if (loop != AD_REF_NONE && !same[ir->code.items[end].args[AD_VALUE]] &&
        allows_refill(ir, partition, loop, end))
        partition->refilled_loop = loop;
    return AD_OK;
}
