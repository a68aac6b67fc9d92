/* Finds the scalars and the regions that diverge: see lanes.h. */
#include "backend/cpu/lanes.h"

#include "backend/cpu/kernels.h"
#include "ir/regions.h"

#include <math.h>

enum {
    /* The compiler's time grows faster than the length of a function. A longer region is left to
     * the interpreter, which calls kernels for the parts of its body. */
    LONGEST_NEST = 4000,
    /* The turns that a loop is assumed to take until a launch has shown how many it does. */
    USUAL_TURNS = 16,
    /* Wider columns would not stay in the cache. */
    WIDEST_STAGED = 1 << 14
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

/* About how many turns a region takes. */
static float turns_of(const ad_ir *ir, const ad_lane_facts *facts, ad_ref opener)
{
    const ad_instr *code = ir->code.items, *loop = &code[opener];
    if (loop->kind != AD_LOOP)
        return 1;
    return (float)ad_estimate_turns(code, opener, facts[opener].end, USUAL_TURNS);
}

/* Reading columns in place would gather from each row, or touch a page for each column. */
static bool is_worth_staging(const ad_ir *ir, const ad_instr *array, float reads_in_step)
{
    const ad_port *port = &ir->ports.items[array->port];
    const bool is_contiguous = port->order == AD_ORDER_ITEMS && !array->args[AD_ROW] &&
                               port->type == AD_FLOAT64 && port->width <= AD_FEW_COLUMNS;
    return !is_contiguous && !port->rewritten && array->size <= WIDEST_STAGED &&
           2 * reads_in_step >= (float)array->size;
}

/* Decides how each array is held, from the accesses to it. `accesses` has an entry of 0 for each
 * instruction. It counts those that favour staging or sparsity, and is NaN if one rules out the
 * latter. */
static void place_arrays(const ad_ir *ir, ad_lane_facts *facts, float *accesses)
{
    for (ad_ref i = (ad_ref)ir->code.count; i-- > 1;) {
        const ad_instr *instr = &ir->code.items[i];
        const ad_ref array = instr->args[AD_THE_ARRAY];
        if (instr->kind == AD_GET && ir->code.items[array].kind == AD_COLUMNS)
            accesses[array] += facts[instr->args[AD_THE_INDEX]].is_scalar ? facts[i].runs : 0;
        else if (instr->kind == AD_ADD_TO)
            accesses[array] += facts[i].runs;
        else if (instr->kind == AD_REDUCE_ARRAY && !facts[array].is_sparse)
            facts[array].is_sparse = true;
        else if (ad_kinds[instr->kind].operands[0] == AD_OPERAND_ARRAY)
            accesses[array] = NAN;
        /* The one sum must also come after every addition. */
        if (instr->kind == AD_ADD_TO && !facts[array].is_sparse)
            accesses[array] = NAN;
        facts[i].is_local =
            instr->kind == AD_ARRAY || (instr->kind == AD_COLUMNS && !facts[i].owner &&
                                        is_worth_staging(ir, instr, accesses[i]));
        facts[i].is_sparse = facts[i].is_sparse && instr->zeroed &&
                             instr->size >= AD_SMALLEST_SPARSE &&
                             AD_BUNDLE * accesses[i] <= (float)ad_log_length(instr->size);
    }
}

ad_lane_facts *ad_cpu_analyse_lanes(const ad_ir *ir)
{
    AD_SCOPED_REGIONS regions = {0};
    AD_SCOPED bool *uniform = ad_ir_uniform(ir);
    AD_SCOPED float *accesses = ad_array_new(ir->code.count, sizeof *accesses);
    if (!uniform || !accesses || ad_regions_find(ir, &regions) != AD_OK)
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
    facts[AD_REF_NONE].runs = 1;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_lane_facts *owner = &facts[facts[i].owner];
        facts[i].is_masked = owner->diverges || owner->is_masked;
        facts[i].runs = fminf(owner->runs * turns_of(ir, facts, facts[i].owner), 1e15F);
    }
    place_arrays(ir, facts, accesses);
    return facts;
}

double ad_cpu_estimate_work(const ad_ir *ir, const ad_lane_facts *facts)
{
    double work = 0;
    for (ad_ref i = 1; i < ir->code.count; i++) {
        const ad_instr *instr = &ir->code.items[i];
        work += facts[i].is_uniform ? 0 : facts[i].runs;
        work += facts[i].is_local && !facts[i].is_sparse && !instr->args[0] ? instr->size : 0;
    }
    return work;
}
