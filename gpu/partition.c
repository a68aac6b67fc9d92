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
 * computes forward values again, since arithmetic is cheaper than scratch memory. A region is
 * never cut: all of it, and its results, have one home. */
#include "gpu/partition.h"

#include "gpu/refill.h"
#include "gpu/tables.h"

#include <string.h>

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
    WORTH_CALLING = 50,
    /* Code with loops spends its time in those, whatever lies around them. So it stays in one
     * kernel up to this, and its arrays then need storage only for the warps that are running. */
    ONE_KERNEL_WITH_LOOPS = 12000,
    /* Up to this, such code inlines all its operations. */
    INLINED_WITH_LOOPS = 6000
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

static bool has_loop(const ad_ir *ir)
{
    for (size_t i = 0; i < ir->code.count; i++)
        if (ir->code.items[i].kind == AD_LOOP)
            return true;
    return false;
}

/* Whether the code loads from a rewritten port after it has stored to one. */
static bool reads_own_stores(const ad_ir *ir)
{
    bool has_stored = false;
    for (const ad_instr *instr = ir->code.items; instr < ir->code.items + ir->code.count; instr++) {
        if (!ad_has_port(instr) || !ir->ports.items[instr->port].rewritten)
            continue;
        if (has_stored && ad_instr_has(instr, AD_READS_PORT))
            return true;
        has_stored |= ad_instr_has(instr, AD_WRITES_PORT);
    }
    return false;
}

/* With one short item per thread, too few loads are under way to fill the memory bus. Code that may
 * stage windows is left alone, since those assume one item for each lane. So is code whose stores
 * cannot all be put after its loads. */
static uint32_t choose_items_per_thread(const ad_ir *ir, uint64_t cost)
{
    for (const ad_instr *instr = ir->code.items; instr < ir->code.items + ir->code.count; instr++)
        if ((instr->kind == AD_LOAD || instr->kind == AD_STORE) &&
            ir->ports.items[instr->port].order == AD_ORDER_COLUMNS)
            return 1;
    return cost <= SHORT_ITEM && ad_ir_is_straight_line(ir) && !reads_own_stores(ir) ? 2 : 1;
}

/* Whether each kernel that needs the instruction writes it for itself, where it first needs it.
 * Within a region that could be in a nested loop, so there it holds only for shared values. */
static bool is_repeated(const ad_ir *ir, const ad_partition *partition, ad_ref i, bool in_region)
{
    const ad_instr *instr = &ir->code.items[i];
    if (partition->uniform[i])
        return !partition->hoisted || ad_is_rematerialisable(ir, instr);
    return !in_region && (ad_is_rematerialisable(ir, instr) ||
                          (ad_instr_has(instr, AD_IS_ARRAY) && instr->kind != AD_ARRAY));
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
    for (ad_ref i = 0, depth = 0; i < length; i++) {
        if (is_repeated(ir, partition, i, depth > 0))
            partition->home[i] = AD_NO_HOME;
        else
            partition->home[i] =
                partition->uniform[i] ? home[i] : partition->hoisted + partition->home[i];
        depth += ad_instr_has(&ir->code.items[i], AD_OPENS_REGION);
        depth -= ir->code.items[i].kind == AD_END;
    }
    partition->count += partition->hoisted;
    return AD_OK;
}

/* Gives a slot of scratch memory to each value that a later kernel uses. Time counts kernels. The
 * slot is free only after the last kernel that reads it, so no kernel both reads and rewrites it.
 */
static ad_status assign_scratch_slots(const ad_ir *ir, ad_partition *partition)
{
    const uint32_t *home = partition->home;
    AD_SCOPED uint32_t *last_uses = ad_array_new(ir->code.count, sizeof *last_uses);
    if (!last_uses)
        return ad_fail_memory();
    /* An instruction with no home uses its operands in each kernel that uses it. */
    for (size_t i = ir->code.count; i-- > 0;) {
        const ad_instr *instr = &ir->code.items[i];
        const uint32_t end = home[i] == AD_NO_HOME ? last_uses[i] : home[i] + 1;
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            last_uses[instr->args[k]] = AD_MAX(last_uses[instr->args[k]], end);
        if (!partition->uniform[i] && instr->kind != AD_ARRAY && last_uses[i] > end)
            partition->lifetimes[i] = (ad_lifetime){.born = home[i], .dies = last_uses[i]};
    }
    AD_TRY(
        ad_slots_assign(partition->lifetimes, ir->code.count, partition->count, &partition->slots));
    if (partition->has_control && partition->count > partition->hoisted + 1)
        partition->status_slot = partition->slots++;
    return AD_OK;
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

ad_status ad_partition_survey(const ad_ir *ir, ad_partition *partition)
{
    uint64_t reductions = 0;
    partition->has_control = !ad_ir_is_straight_line(ir);
    partition->is_idempotent = true;
    for (const ad_instr *instr = ir->code.items; instr < ir->code.items + ir->code.count; instr++) {
        reductions += ad_reductions_of(instr);
        partition->has_tallies |= instr->kind == AD_TALLY;
        if (instr->kind == AD_SCATTER_ADD ||
            (ad_has_port(instr) && ir->ports.items[instr->port].rewritten))
            partition->is_idempotent = false;
    }
    if (reductions > INT32_MAX)
        return ad_fail(AD_ERROR_LIMIT, "more than 2^31 sums are too many for the GPU; use smaller "
                                       "shared arguments");
    partition->reductions = (uint32_t)reductions;
    if (ir->constants.count) {
        if (!ad_vector_reserve(&partition->constants, ir->constants.count))
            return ad_fail_memory();
        memcpy(partition->constants.items, ir->constants.items,
               ir->constants.count * sizeof *ir->constants.items);
        partition->constants.count = ir->constants.count;
    }
    return ad_arrays_place(ir, partition->home, &partition->arrays);
}

ad_status ad_partition_cut(ad_ir *ir, ad_partition *partition)
{
    *partition = (ad_partition){0};
    AD_TRY(ad_tables_mask_terms(ir));
    AD_SCOPED bool *uniform = ad_ir_uniform(ir);
    if (!uniform)
        return ad_fail_memory();
    const uint64_t cost = cost_of(ir, uniform, false);
    const bool loops = has_loop(ir), is_long = cost > (loops ? ONE_KERNEL_WITH_LOOPS : ONE_KERNEL);
    partition->call_threshold =
        cost > (loops ? INLINED_WITH_LOOPS : ONE_KERNEL) ? WORTH_CALLING : UINT32_MAX;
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
    const unsigned kernel_cost = !is_long              ? AD_MAX_INSTRUCTIONS
                                 : cost <= FEW_KERNELS ? 2 * KERNEL_COST
                                                       : KERNEL_COST;
    AD_TRY(ad_ir_cut(ir, 0, reverse, partition->uniform, kernel_cost, partition->home,
                     &partition->count));
    AD_TRY(ad_ir_cut(ir, reverse, length, partition->uniform, kernel_cost, partition->home,
                     &partition->count));
    AD_TRY(hoist(ir, partition));
    AD_TRY(ad_partition_survey(ir, partition));
    AD_TRY(assign_scratch_slots(ir, partition));
    assign_uniforms(ir, partition);
    return ad_refill_choose(ir, partition);
}

void ad_partition_free(ad_partition *partition)
{
    free(partition->uniform);
    free(partition->home);
    free(partition->lifetimes);
    free(partition->steps.items);
    free(partition->constants.items);
    ad_array_layout_free(&partition->arrays);
}
