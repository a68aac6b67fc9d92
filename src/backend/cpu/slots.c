/* The last stage of lowering: it lays out a thread's memory, and chooses how wide a tile is. */
#include "backend/cpu/lowering.h"

enum {
    /* Plans of up to this many steps load in place. Longer ones have few loads among their steps,
     * and every step would pay for the table of addresses. */
    SHORT_CODE = 512,
    DOUBLES_PER_CACHE_LINE = 8,
    /* An array whose size is computed is assumed to need at most this many elements. */
    USUAL_ELEMENTS = 2048,
    /* A tile is narrowed until its arrays have at most this many doubles. Compiled code keeps them
     * in the second level of cache. The interpreter gains more from a wide tile, and spends as long
     * on a block as on a part of one, so it goes below a block only to save much memory. */
    COMPILED_ARRAYS = 1 << 16,
    INTERPRETED_ARRAYS = 3 << 19,
    ARRAYS_IN_MEMORY = 1 << 21,
    /* The most doubles of remembered draws, which would push all else out of the first level. */
    REMEMBERED_DRAWS = 1 << 12
};

/* Chooses the width of a tile. A wide one shares each dispatch among more items, and a narrow one
 * keeps the slots in cache. The first bound keeps them within 32 KiB, which fits the first level,
 * the next within 1 MiB, and the last within 8 MiB. Kernels have few dispatches to share, so they
 * narrow the tile sooner. A reduction needs a slot, so its tiles are never wider than a chunk. */
static size_t items_for_slots(size_t slots, bool has_kernels)
{
    if (slots <= 16)
        return slots ? AD_CHUNK : 8 * AD_CHUNK;
    return slots <= (has_kernels ? 64 : 1024) ? 128 : slots <= 16384 ? 64 : AD_LANE_BLOCK;
}

/* Whether nearly all the work is in compiled nests, which lose nothing by a tile of half a block.
 */
static bool is_mostly_nests(const ad_lowering *l)
{
    double inside = 0, outside = 0;
    for (ad_ref i = 1, nest_end = 0; i < l->plan->ir.code.count; i++) {
        nest_end = l->facts[i].is_nest ? l->facts[i].end : nest_end;
        *(i <= nest_end ? &inside : &outside) += l->facts[i].is_uniform ? 0 : l->facts[i].runs;
    }
    return l->kernel_of && inside > 32 * outside;
}

static size_t choose_items(const ad_lowering *l, size_t slots)
{
    const ad_ir *ir = &l->plan->ir;
    size_t elements = 0;
    for (const ad_instr *instr = l->code; instr < l->code + ir->code.count; instr++)
        if (l->facts[instr - l->code].is_local)
            elements += instr->args[0] ? AD_MIN(instr->size, USUAL_ELEMENTS) : instr->size;
    size_t items = items_for_slots(slots + !l->plan->is_straight_line, l->kernel_of);
    const size_t fewest = is_mostly_nests(l) ? AD_LANE_BLOCK / 2 : AD_LANE_BLOCK;
    while (items > fewest &&
           items * elements > (l->kernel_of ? COMPILED_ARRAYS : INTERPRETED_ARRAYS))
        items /= 2;
    while (items > AD_BUNDLE && items * elements > ARRAYS_IN_MEMORY)
        items /= 2;
    return items;
}

static uint32_t offset_of(const ad_lowering *l, uint32_t location)
{
    const ad_cpu_plan *plan = l->plan;
    if (location < AD_FIRST_VALUE)
        return location;
    return (uint32_t)(plan->first_slot +
                      l->values.items[location - AD_FIRST_VALUE].slot * plan->lanes);
}

ad_status ad_lower_to_offsets(ad_lowering *l)
{
    ad_cpu_plan *plan = l->plan;
    uint32_t slots;
    AD_TRY(ad_slots_assign(l->values.items, l->values.count, l->clock, &slots));
    plan->items = plan->items ? plan->items : choose_items(l, slots);
    plan->lanes = ad_whole_blocks(plan->items);
    if (plan->remembered_pairs)
        plan->remembered_pairs = AD_MAX(REMEMBERED_DRAWS / 2 / plan->lanes, 1) + 1;
    plan->loads_in_place = l->clock <= SHORT_CODE && !l->kernel_of && !plan->regions.count;
    plan->first_slot = (plan->scalars.count + DOUBLES_PER_CACHE_LINE - 1) / DOUBLES_PER_CACHE_LINE *
                       DOUBLES_PER_CACHE_LINE;
    plan->memory_size = plan->first_slot + slots * plan->lanes;
    if (plan->memory_size > UINT32_MAX)
        return ad_fail(AD_ERROR_LIMIT,
                       "the program keeps %u values at once, which is too many; "
                       "compile one step of the computation, and replay it for each",
                       slots);
    for (ad_step *step = plan->steps.items; step < plan->steps.items + plan->steps.count; step++) {
        uint32_t *const fields[] = {&step->out, &step->in[0], &step->in[1], &step->in[2]};
        for (size_t k = 0; k < AD_LENGTH(fields); k++)
            *fields[k] = offset_of(l, *fields[k]);
        /* These steps do not keep the table of addresses, which has one result for each step. */
        plan->loads_in_place &= step->handler != AD_ARITHMETIC_HANDLERS + AD_DO_LOAD_WINDOW &&
                                step->handler != AD_ARITHMETIC_HANDLERS + AD_DO_DRAW &&
                                step->handler != AD_ARITHMETIC_HANDLERS + AD_DO_STORE_WINDOW;
    }
    for (size_t k = 0; k < plan->kernels.offsets.count; k++)
        plan->kernels.offsets.items[k] = offset_of(l, plan->kernels.offsets.items[k]);
    for (size_t k = 0; k < plan->kernels.list.count; k++) {
        ad_cpu_kernel *kernel = &plan->kernels.list.items[k];
        for (int b = 0; b < 2; b++)
            kernel->bounds[b] = offset_of(l, kernel->bounds[b]);
        if (kernel->is_nest)
            ad_cpu_shape_nest(kernel, &plan->ir, plan->facts, plan->kernels.width, plan->items);
    }
    return AD_OK;
}
