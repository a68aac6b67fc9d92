#include "gpu/partition.h"

/* In units of ad_instr_cost. */
enum {
    WORTH_HOISTING = 24,
    SHORT_ITEM = 32,
    ONE_KERNEL = 1200, /* up to here, what the sweep needs stays in registers */
    /* Each warp runs each instruction once, so a kernel_cost should fit the instruction cache.
     * But where cutting would only halve the code, its scratch traffic costs more. */
    KERNEL_COST = 2000,
    FEW_KERNELS = 3 * KERNEL_COST,
    SEGMENT_COST = 120,
    WORTH_CALLING = 50 /* in long code, which it keeps small and quick to compile */
};

static uint64_t cost_of(const ad_ir *ir, const bool *uniform, bool of_uniform)
{
    uint64_t cost = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        if (uniform[i] == of_uniform &&
            (ir->code.items[i].kind == AD_DRAW || !ad_is_rematerialisable(ir, &ir->code.items[i])))
            cost += ad_instr_cost(&ir->code.items[i]);
    return cost;
}

/* With one short item per thread, too few loads are under way to fill the memory bus. */
static uint32_t choose_items_per_thread(const ad_ir *ir, uint64_t cost)
{
    for (size_t p = 0; p < ir->ports.count; p++)
        if (ir->ports.items[p].order == AD_ORDER_COLUMNS)
            return 1;
    return cost <= SHORT_ITEM ? 2 : 1;
}

static ad_status hoist(const ad_ir *ir, ad_partition *partition)
{
    const ad_ref length = (ad_ref)ir->code.count;
    AD_SCOPED bool *varying = ad_array_new(length, sizeof *varying);
    AD_SCOPED uint32_t *home = ad_array_new(length, sizeof *home);
    if (!varying || !home)
        return ad_fail_memory();
    for (ad_ref i = 0; i < length; i++)
        varying[i] = !partition->uniform[i];
    if (cost_of(ir, partition->uniform, true) > WORTH_HOISTING)
        AD_TRY(ad_ir_cut(ir, 0, length, varying, KERNEL_COST, home, &partition->hoisted));
    for (ad_ref i = 0; i < length; i++)
        if (ad_is_rematerialisable(ir, &ir->code.items[i]) ||
            (partition->uniform[i] && !partition->hoisted))
            partition->home[i] = AD_NO_HOME;
        else
            partition->home[i] =
                partition->uniform[i] ? home[i] : partition->hoisted + partition->home[i];
    partition->count += partition->hoisted;
    return AD_OK;
}

/* Gives a slot of scratch memory to each value that a later kernel uses. Time counts kernels. The
 * slot is free only after the last kernel that reads it, so no kernel both reads and rewrites it.
 */
static ad_status assign_scratch_slots(const ad_ir *ir, ad_partition *partition)
{
    const uint32_t *home = partition->home;
    AD_SCOPED uint32_t *ends = ad_array_new(ir->code.count, sizeof *ends);
    for (size_t i = 0; ends && i < ir->code.count; i++)
        ends[i] = home[i] == AD_NO_HOME ? 0 : home[i] + 1;
    AD_SCOPED uint32_t *last_uses = ends ? ad_ir_last_uses(ir, ends) : NULL;
    if (!last_uses)
        return ad_fail_memory();
    for (size_t i = 0; i < ir->code.count; i++)
        if (!partition->uniform[i] && home[i] != AD_NO_HOME && last_uses[i] > ends[i])
            partition->lifetimes[i] = (ad_lifetime){.born = home[i], .dies = last_uses[i]};
    return ad_slots_assign(partition->lifetimes, ir->code.count, partition->count,
                           &partition->slots);
}

/* Gives an entry among the uniforms to each hoisted value that another kernel uses. They last for
 * the whole launch, and lie in the order in which they are first read. */
static void assign_uniforms(const ad_ir *ir, ad_partition *partition)
{
    for (size_t i = 0; i < ir->code.count; i++)
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            const ad_ref operand = ir->code.items[i].args[k];
            const uint32_t home = partition->home[operand];
            ad_lifetime *lifetime = &partition->lifetimes[operand];
            if (home >= partition->hoisted || home == partition->home[i] || lifetime->dies)
                continue;
            *lifetime =
                (ad_lifetime){.born = home, .dies = partition->count, .slot = partition->uniforms};
            partition->uniforms++;
        }
}

void ad_partition_count_outputs(const ad_ir *ir, ad_partition *partition)
{
    for (size_t i = 0; i < ir->code.count; i++) {
        partition->reductions += ad_instr_has(&ir->code.items[i], AD_REDUCES);
        partition->has_tallies |= ir->code.items[i].kind == AD_TALLY;
    }
}

ad_status ad_partition_cut(ad_ir *ir, ad_partition *partition)
{
    *partition = (ad_partition){0};
    AD_SCOPED bool *uniform = ad_ir_uniform(ir);
    if (!uniform)
        return ad_fail_memory();
    const uint64_t cost = cost_of(ir, uniform, false);
    const bool is_long = cost > ONE_KERNEL;
    partition->call_threshold = is_long ? WORTH_CALLING : UINT32_MAX;
    partition->items_per_thread = choose_items_per_thread(ir, cost);
    if (is_long)
        AD_TRY(ad_ir_recompute(ir, (ad_recompute_policy){SEGMENT_COST, UINT32_MAX, true}));

    const ad_ref length = (ad_ref)ir->code.count;
    partition->uniform = ad_ir_uniform(ir);
    partition->home = ad_array_new(length, sizeof *partition->home);
    partition->lifetimes = ad_array_new(length, sizeof *partition->lifetimes);
    if (!partition->uniform || !partition->home || !partition->lifetimes)
        return ad_fail_memory();
    /* Within one kernel, the compiler would merge what is recomputed with its original. */
    const ad_ref turn = is_long ? ad_ir_reverse_start(ir) : 0;
    const unsigned kernel_cost = cost <= FEW_KERNELS ? 2 * KERNEL_COST : KERNEL_COST;
    AD_TRY(ad_ir_cut(ir, 0, turn, partition->uniform, kernel_cost, partition->home,
                     &partition->count));
    AD_TRY(ad_ir_cut(ir, turn, length, partition->uniform, kernel_cost, partition->home,
                     &partition->count));
    AD_TRY(hoist(ir, partition));
    AD_TRY(assign_scratch_slots(ir, partition));
    assign_uniforms(ir, partition);
    ad_partition_count_outputs(ir, partition);
    return AD_OK;
}

void ad_partition_free(ad_partition *partition)
{
    free(partition->uniform);
    free(partition->home);
    free(partition->lifetimes);
    free(partition->steps.items);
}
