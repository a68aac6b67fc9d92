/* Finds the scalars and the regions that diverge: see lanes.h. */
#include "backend/cpu/lanes.h"

#include "ir/regions.h"

enum {
    /* The compiler's time grows faster than the length of a function. A longer region is left to
     * the interpreter, which calls kernels for the parts of its body. */
    LONGEST_NEST = 4000,
    /* The turns that a loop is assumed to take until a launch has shown how many it does. */
    USUAL_TURNS = 16
};

static bool are_scalars(const ad_lane_facts *facts, const ad_ref *args)
{
    return facts[args[0]].is_scalar && facts[args[1]].is_scalar && facts[args[2]].is_scalar;
}

/* Whether the instruction is a scalar, if those that are still marked as scalars are. */
static bool can_be_scalar(const ad_ir *ir, const ad_lane_facts *facts, ad_ref i)
{
    const ad_instr *instr = &ir->code.items[i];
    const ad_ref link = instr->args[AD_LINK];
    switch (instr->kind) {
    case AD_APPLY:
    case AD_INTEGER:
    case AD_GET:
        return are_scalars(facts, instr->args);
    case AD_GATHER:
        return facts[i].owner && !ir->ports.items[instr->port].rewritten &&
               are_scalars(facts, instr->args);
    case AD_LOOP:
        return facts[instr->args[AD_LOWER_BOUND]].is_scalar;
    case AD_CARRY:
        return facts[instr->args[AD_VALUE]].is_scalar &&
               !(ir->code.items[link].descending && facts[link].diverges);
    case AD_RESULT: {
        const ad_ref opener = ir->code.items[link].kind == AD_CARRY ? facts[link].owner : link;
        return facts[link].is_scalar && !facts[opener].diverges && !facts[opener].is_nest;
    }
    default:
        return instr->kind == AD_SHARED_COLUMNS || instr->kind == AD_CONSTANTS ||
               ad_instr_has(instr, AD_SHARED_VALUE);
    }
}

/* Gives a flag its final value, and returns whether that has changed it. */
static bool settle(bool *flag, bool value)
{
    const bool changes = *flag != value;
    *flag = value;
    return changes;
}

/* One walk over the code. Returns whether it changed a fact of an instruction that it had passed.
 */
static bool find_scalars(const ad_ir *ir, ad_lane_facts *facts)
{
    bool changed = false;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        const ad_ref link = instr->args[AD_LINK];
        const bool has_scalar_operand = facts[instr->args[AD_VALUE]].is_scalar;
        facts[i].is_scalar &= can_be_scalar(ir, facts, i);
        if (ad_instr_has(instr, AD_OPENS_REGION))
            facts[i].diverges |= !are_scalars(facts, instr->args);
        if (instr->kind == AD_END && !has_scalar_operand)
            changed |= settle(&facts[link].diverges, true);
        if (instr->kind == AD_NEXT && !has_scalar_operand)
            changed |= settle(&facts[link].is_scalar, false);
        /* Each lane must keep the value that the carry had when the lane left. */
        if (instr->kind == AD_RESULT && ir->code.items[link].kind == AD_CARRY &&
            facts[facts[link].owner].diverges)
            changed |= settle(&facts[link].is_scalar, false);
    }
    return changed;
}

/* What all items share does not count, so the answer is the same once that has moved out. */
static bool can_be_nest(const ad_ir *ir, const bool *uniform, ad_ref opener, ad_ref end)
{
    for (ad_ref i = opener, length = 0; i < end; i++) {
        length += !uniform[i];
        if (length > LONGEST_NEST || ad_is_call_part(&ir->code.items[i]))
            return false;
    }
    return true;
}

ad_lane_facts *ad_cpu_analyse_lanes(const ad_ir *ir)
{
    AD_SCOPED_REGIONS regions = {0};
    AD_SCOPED bool *uniform = ad_ir_uniform(ir);
    if (!uniform || ad_regions_find(ir, &regions) != AD_OK)
        return NULL;
    ad_lane_facts *facts = ad_array_new(ir->code.count, sizeof *facts);
    if (!facts)
        return NULL;
    for (ad_ref i = 0, nest_end = 0; i < ir->code.count; i++) {
        facts[i] = (ad_lane_facts){.owner = regions.owner[i],
                                   .end = regions.end[i],
                                   .is_scalar = true,
                                   .is_uniform = uniform[i]};
        facts[i].is_nest =
            facts[i].end && i > nest_end && can_be_nest(ir, uniform, i, facts[i].end);
        if (facts[i].is_nest)
            nest_end = facts[i].end;
    }
    while (find_scalars(ir, facts))
        continue;
    for (ad_ref i = 1; i < ir->code.count; i++)
        facts[i].is_masked = facts[facts[i].owner].diverges || facts[facts[i].owner].is_masked;
    return facts;
}

static double work_between(const ad_ir *ir, const ad_lane_facts *facts, ad_ref begin, ad_ref end)
{
    double work = 0;
    for (ad_ref i = begin; i < end; i++) {
        const ad_instr *instr = &ir->code.items[i], *code = ir->code.items;
        work += ad_instr_has(instr, AD_REDUCES) ? instr->size : 0;
        work += !facts[i].is_uniform;
        if (instr->kind != AD_LOOP)
            continue;
        const bool is_counted = ad_is_constant(&code[instr->args[AD_LOWER_BOUND]]) &&
                                ad_is_constant(&code[instr->args[AD_UPPER_BOUND]]) &&
                                !code[facts[i].end].args[AD_VALUE];
        const double turns = is_counted ? instr->size : AD_MIN(instr->size, USUAL_TURNS);
        work += turns * work_between(ir, facts, i + 1, facts[i].end);
        i = facts[i].end;
    }
    return work;
}

double ad_cpu_estimate_work(const ad_ir *ir, const ad_lane_facts *facts)
{
    return work_between(ir, facts, 0, (ad_ref)ir->code.count);
}
