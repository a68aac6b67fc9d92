/* The walks that find needed values and last uses, and the linear scan that assigns slots. */
#include "ir/liveness.h"

void ad_ir_mark_needed(const ad_ir *ir, bool *needed)
{
    for (size_t i = ir->code.count; i-- > 0;)
        for (int k = 0; needed[i] && k < AD_MAX_OPERANDS; k++)
            needed[ir->code.items[i].args[k]] = true;
}

uint32_t *ad_ir_last_uses(const ad_ir *ir, const uint32_t *times)
{
    uint32_t *last_uses = ad_array_new(ir->code.count, sizeof *last_uses);
    for (ad_ref i = 0; last_uses && i < ir->code.count; i++) {
        const uint32_t time = times ? times[i] : i;
        for (int k = 0; k < AD_MAX_OPERANDS; k++) {
            uint32_t *last = &last_uses[ir->code.items[i].args[k]];
            *last = AD_MAX(*last, time);
        }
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
