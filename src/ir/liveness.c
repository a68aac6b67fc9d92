/* The walks that find needed values and last uses, and the linear scan that assigns slots. */
#include "ir/liveness.h"

#include "ir/regions.h"

/* The carry, array or region that this instruction updates or ends, or AD_REF_NONE. It is needed
 * whenever that is. */
static ad_ref target_of(const ad_instr *instr)
{
    if (instr->kind == AD_NEXT || instr->kind == AD_END)
        return instr->args[AD_LINK];
    return ad_instr_has(instr, AD_WRITES_ARRAY) ? instr->args[AD_THE_ARRAY] : AD_REF_NONE;
}

/* The needed instructions whose own needs are still to be marked. Each enters once. */
typedef struct worklist {
    bool *needed;
    ad_ref *items;
    size_t count;
} worklist;

static void mark(worklist *w, ad_ref i)
{
    if (!w->needed[i])
        w->items[w->count++] = i;
    w->needed[i] = true;
}

/* A carry needs its next value, which comes later, and so does an array its writes. Walking the
 * code until nothing changes would take n walks for a delay line of n carries. */
static ad_status mark_through_regions(const ad_ir *ir, bool *needed)
{
    const ad_instr *code = ir->code.items;
    const ad_ref length = (ad_ref)ir->code.count;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(ir, &regions));
    /* For each instruction, a linked list of those whose target it is. */
    AD_SCOPED ad_ref *first_update = ad_array_new(length, sizeof *first_update);
    AD_SCOPED ad_ref *next_update = ad_array_new(length, sizeof *next_update);
    AD_SCOPED ad_ref *items = ad_array_new(length, sizeof *items);
    if (!first_update || !next_update || !items)
        return ad_fail_memory();
    worklist w = {.needed = needed, .items = items};
    for (ad_ref i = 0; i < length; i++) {
        const ad_ref target = target_of(&code[i]);
        if (target != AD_REF_NONE) {
            next_update[i] = first_update[target];
            first_update[target] = i;
        }
        if (needed[i])
            w.items[w.count++] = i;
    }
    while (w.count) {
        const ad_ref i = w.items[--w.count];
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            mark(&w, code[i].args[k]);
        if (regions.owner[i] != AD_REF_NONE)
            mark(&w, regions.owner[i]);
        for (ad_ref update = first_update[i]; update != AD_REF_NONE; update = next_update[update])
            mark(&w, update);
    }
    return AD_OK;
}

ad_status ad_ir_mark_needed(const ad_ir *ir, bool *needed)
{
    if (!ad_ir_is_straight_line(ir))
        return mark_through_regions(ir, needed);
    for (size_t i = ir->code.count; i-- > 0;)
        for (int k = 0; needed[i] && k < AD_MAX_OPERANDS; k++)
            needed[ir->code.items[i].args[k]] = true;
    return AD_OK;
}

/* The instruction until which operand k of `user` must be kept. */
static ad_ref kept_until(const ad_ir *ir, const ad_regions *regions, ad_ref user, int k)
{
    const ad_instr *instr = &ir->code.items[user];
    if (instr->kind == AD_RESULT)
        return user;
    if (instr->kind == AD_LOOP)
        user = regions->end[user];
    ad_ref region = regions->owner[user];
    if (instr->kind == AD_CARRY && k == AD_VALUE)
        region = regions->owner[region]; /* a first value is read before the first turn */
    if (instr->kind == AD_NEXT)
        user = regions->end[region];
    const ad_ref operand = instr->args[k];
    for (; region > operand; region = regions->owner[region])
        if (ir->code.items[region].kind == AD_LOOP)
            user = regions->end[region];
    return user;
}

uint32_t *ad_ir_last_uses(const ad_ir *ir, const uint32_t *times)
{
    AD_SCOPED_REGIONS regions = {0};
    if (!ad_ir_is_straight_line(ir) && ad_regions_find(ir, &regions) != AD_OK)
        return NULL;
    uint32_t *last_uses = ad_array_new(ir->code.count, sizeof *last_uses);
    for (ad_ref i = 0; last_uses && i < ir->code.count; i++)
        for (int k = 0; k < AD_MAX_OPERANDS && (!times || times[i]); k++) {
            const ad_ref until = regions.owner ? kept_until(ir, &regions, i, k) : i;
            const uint32_t time = times ? AD_MAX(times[i], times[until]) : until;
            uint32_t *last = &last_uses[ir->code.items[i].args[k]];
            *last = AD_MAX(*last, time);
        }
    return last_uses;
}

/* A stack of slots, linked through an array `below` with an entry for each slot. The stack and the
 * links hold a slot plus one, so that 0 is the empty stack. */
typedef uint32_t slot_stack;

static void push(slot_stack *stack, slot_stack *below, uint32_t slot)
{
    below[slot] = *stack;
    *stack = slot + 1;
}

static uint32_t pop(slot_stack *stack, const slot_stack *below)
{
    const uint32_t slot = *stack - 1;
    *stack = below[slot];
    return slot;
}

/* The slot that was freed last is taken first, since it is the likeliest to be in the cache. */
ad_status ad_slots_assign(ad_lifetime *values, size_t count, uint32_t end, uint32_t *slots)
{
    AD_SCOPED slot_stack *freed_at = ad_array_new((size_t)end + 1, sizeof *freed_at);
    AD_SCOPED slot_stack *below = ad_array_new(count, sizeof *below);
    if (!freed_at || !below)
        return ad_fail_memory();
    slot_stack free_slots = 0;
    uint32_t now = 0;
    *slots = 0;
    for (ad_lifetime *value = values; value < values + count; value++) {
        if (value->born >= value->dies)
            continue;
        for (; now <= value->born; now++)
            while (freed_at[now])
                push(&free_slots, below, pop(&freed_at[now], below));
        if (!free_slots)
            push(&free_slots, below, (*slots)++);
        value->slot = pop(&free_slots, below);
        push(&freed_at[value->dies], below, value->slot);
    }
    return AD_OK;
}
