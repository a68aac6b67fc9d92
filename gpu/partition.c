/* Divides code among CUDA kernels. One long kernel would compile slowly and overflow the GPU's
 * instruction cache, and would repeat for every item the work that they all share. So each
 * instruction is given a *home*, which is the kernel that computes it:
 *
 *                                  home   kept in
 *     v1 = uniform port0[0]        none                 each kernel that needs it loads it
 *     v2 = exp v1                  0      uniforms[0]   hoisted: one thread computes it
 *     v3 = load port1[0]           none
 *     v4 = mul v3, v2              1      slot 0        crosses the cut, through scratch memory
 *     v5 = add v4, v3              2
 *     store port2[0], v5           2
 *
 * The cuts go where the fewest values cross (see ir/passes/cut.c). The reverse sweep of long code
 * computes forward values again, since arithmetic is cheaper than scratch memory. */
#include "gpu/partition.h"

/* All are in units of ad_instr_cost. */
enum {
    /* Shared work up to this costs each item less than one more launch would. */
    WORTH_HOISTING = 24,
    /* Code up to this waits for memory and not for arithmetic. */
    SHORT_ITEM = 32,
    /* Up to this, all that the reverse sweep needs stays in registers. Longer code is *long*. */
    ONE_KERNEL = 1200,
    /* Each warp runs each instruction only once, so a kernel should fit the instruction cache. */
    KERNEL_COST = 2000,
    /* Code up to this gets kernels of twice that size. It would be cut only once or twice, and the
     * traffic to scratch memory would cost more than the misses in the cache. */
    FEW_KERNELS = 3 * KERNEL_COST,
    /* The forward code that is computed again at a time. Its values must all fit in registers. */
    SEGMENT_COST = 120,
    /* Long code calls operations that cost this much, which keeps it small and quick to compile. */
    WORTH_CALLING = 50
};

/* The cost of the shared work, or of one item's. Loads and constants are left out. */
static uint64_t cost_of(const ad_ir *ir, const bool *uniform, bool of_uniform)
{
    uint64_t cost = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        if (uniform[i] == of_uniform &&
            (ir->code.items[i].kind == AD_DRAW || !ad_is_rematerialisable(ir, &ir->code.items[i])))
            cost += ad_instr_cost(&ir->code.items[i]);
    return cost;
}

/* With one short item per thread, too few loads are under way to fill the memory bus. Code that may
 * stage windows is left alone, since those assume one item for each lane. */
static uint32_t choose_items_per_thread(const ad_ir *ir, uint64_t cost)
{
    for (size_t p = 0; p < ir->ports.count; p++)
        if (ir->ports.items[p].order == AD_ORDER_COLUMNS)
            return 1;
    return cost <= SHORT_ITEM ? 2 : 1;
}

/* Puts the shared work in kernels of its own, ahead of the others, if there is enough of it. It
 * also takes their homes from the instructions that are to be repeated. */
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
        AD_TRY(ad_ir_recompute(
            ir,
            (ad_recompute_policy){.segment = SEGMENT_COST, .keep = UINT32_MAX, .reload = true}));

    const ad_ref length = (ad_ref)ir->code.count;
    partition->uniform = ad_ir_uniform(ir);
    partition->home = ad_array_new(length, sizeof *partition->home);
    partition->lifetimes = ad_array_new(length, sizeof *partition->lifetimes);
    if (!partition->uniform || !partition->home || !partition->lifetimes)
        return ad_fail_memory();
    /* Long code is also cut where its reverse sweep begins. Within one kernel, the compiler would
     * merge each recomputed value with its original, and keep it alive after all. */
    const ad_ref reverse = is_long ? ad_ir_reverse_start(ir) : 0;
    const unsigned kernel_cost = cost <= FEW_KERNELS ? 2 * KERNEL_COST : KERNEL_COST;
    AD_TRY(ad_ir_cut(ir, 0, reverse, partition->uniform, kernel_cost, partition->home,
                     &partition->count));
    AD_TRY(ad_ir_cut(ir, reverse, length, partition->uniform, kernel_cost, partition->home,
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
