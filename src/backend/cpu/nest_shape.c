/* Chooses how many vectors a nest runs side by side, and whether it also gets a function for lone
 * lanes. Neither changes a bit of any value. */
#include "backend/cpu/kernels.h"

enum {
    /* More vectors hide more of the wait for the previous turn, but their values must share the
     * registers, and each adds to the time of compiling. A long body has independent work of its
     * own. These are the most statements on vectors for four vectors, and for two. */
    SHORT_NEST = 24,
    MEDIUM_NEST = 600,
    /* A second function would double the time of compiling a longer nest. */
    LONGEST_FOR_LONE_LANES = 400
};

/* Rough times of an instruction in cycles, for a lone lane and for a vector. */
typedef struct cycles {
    double lone, vector;
} cycles;

static cycles cycles_of(const ad_instr *instr, size_t width)
{
    const double cost = ad_instr_cost(instr);
    if (instr->kind == AD_APPLY && !ad_cpu_has_operation(instr->op))
        return (cycles){.lone = cost / 2, .vector = cost / 2};
    if (instr->kind == AD_APPLY && cost > 2)
        return (cycles){.lone = 4, .vector = 2.0 * (double)width};
    if (ad_has_port(instr) || instr->kind == AD_GET || ad_instr_has(instr, AD_WRITES_ARRAY))
        return (cycles){.lone = 1, .vector = 3.5 * (double)width};
    return (cycles){.lone = instr->type == AD_F64 ? 0.7 : 0.25, .vector = 0.7};
}

/* The time of one turn for a lone lane, over that for the whole group. It is 0 if lanes cannot run
 * alone, or if the bounds do not show how many turns each takes. */
static double lone_share(const ad_cpu_kernel *kernel, const ad_ir *ir, const ad_lane_facts *facts,
                         size_t width)
{
    const ad_instr *root = &ir->code.items[kernel->begin];
    if (root->kind != AD_LOOP || kernel->end - kernel->begin > LONGEST_FOR_LONE_LANES ||
        (facts[root->args[AD_LOWER_BOUND]].is_scalar &&
         facts[root->args[AD_UPPER_BOUND]].is_scalar))
        return 0;
    cycles turn = {0};
    for (ad_ref i = kernel->begin; i < kernel->end; i++) {
        if (ir->code.items[i].kind == AD_DRAW)
            return 0;
        const cycles own = cycles_of(&ir->code.items[i], width);
        turn.lone += own.lone;
        turn.vector += facts[i].is_scalar ? own.lone : own.vector * kernel->vectors;
    }
    return turn.lone / turn.vector;
}

void ad_cpu_shape_nest(ad_cpu_kernel *kernel, const ad_ir *ir, const ad_lane_facts *facts,
                       size_t width, size_t items)
{
    size_t statements = 0;
    bool diverges = false;
    for (ad_ref i = kernel->begin; i < kernel->end; i++) {
        statements += !facts[i].is_scalar;
        diverges |= facts[i].diverges && ir->code.items[i].kind == AD_LOOP;
    }
    /* In a loop that diverges, all lanes of a group also wait for the slowest. */
    size_t vectors = statements <= SHORT_NEST && !diverges ? 4 : statements <= MEDIUM_NEST ? 2 : 1;
    kernel->lanes = (uint32_t)AD_MAX(AD_MIN(vectors * width, items), AD_BUNDLE);
    kernel->vectors = kernel->lanes / (uint32_t)width;
    kernel->lone_share = lone_share(kernel, ir, facts, width);
}
