/* The model behind costs.h. Its figures are from NVRTC 13.0 and an H100. */
#include "gpu/costs.h"

#include "ir/regions.h"

#include <math.h>

/* NVRTC's seconds for any kernel, for each instruction, and for each math function that it inlines.
 * Code with many math functions calls them, so only
 * so many count. */
#define SECONDS_FOR_A_KERNEL 0.1
#define SECONDS_FOR_AN_INSTRUCTION 4e-4
#define SECONDS_FOR_A_FUNCTION 0.012
#define MOST_INLINED_FUNCTIONS 100

/* The interpreter's seconds for a step: its latency, and its share of the throughput for each item.
 */
#define STEP_LATENCY 3e-7
#define STEP_FOR_AN_ITEM 3e-12

enum {
    /* The turns that are assumed of a loop whose bounds are not constant. */
    GUESSED_TURNS = 50,
    /* An operation that costs this much is a math function. */
    FUNCTION_COST = 25
};

static double guess_turns(const ad_ir *ir, const ad_regions *regions, ad_ref opener)
{
    const ad_instr *code = ir->code.items, *instr = &code[opener];
    if (instr->kind == AD_IF)
        return 1;
    return fmax(ad_estimate_turns(code, opener, regions->end[opener], GUESSED_TURNS), 1);
}

ad_status ad_gpu_estimate(const ad_ir *ir, ad_gpu_costs *costs)
{
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    double steps = 0, turns = 1, functions = 0;
    for (ad_ref i = 0; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        steps += turns;
        functions += instr->kind == AD_APPLY && ad_instr_cost(instr) >= FUNCTION_COST;
        if (ad_instr_has(instr, AD_OPENS_REGION))
            turns *= guess_turns(ir, &regions, i);
        else if (instr->kind == AD_END)
            turns /= guess_turns(ir, &regions, instr->args[AD_LINK]);
    }
    *costs = (ad_gpu_costs){
        .compile = SECONDS_FOR_A_KERNEL + SECONDS_FOR_AN_INSTRUCTION * (double)ir->code.count +
                   SECONDS_FOR_A_FUNCTION * fmin(functions, MOST_INLINED_FUNCTIONS),
        .each_launch = STEP_LATENCY * steps,
        .each_item = STEP_FOR_AN_ITEM * steps};
    return AD_OK;
}
