/* Gets compiled code for a launch of a parallel loop, from a cache whose key is a hash of the IR.
 * The IR holds no address, extent or number, so loops that differ only in those share their
 * compiled code. */
#include "kernel/bind/compile.h"

#include "ir/verify.h"

#include <string.h>

/* The plans of all loops in the process. Only generated code has thousands of distinct loops, and
 * an evicted plan finds its machine code again in the disk cache. */
static ad_plans plans = {.cache.capacity = 4096};

/* Removes the ports and numbers that the code does not use, and renumbers the rest in order. */
static ad_status drop_unused(ad_ir *ir, ad_planned_launch *launch)
{
    AD_SCOPED uint32_t *ports =
        ad_array_new(ir->ports.count + launch->numbers.count, sizeof *ports);
    if (!ports)
        return ad_fail_memory();
    /* An entry of these two is first 1 for what is used, and then becomes its new number. */
    uint32_t *numbers = ports + ir->ports.count, kept = 0;
    ad_instr *const end = ir->code.items + ir->code.count;
    for (const ad_instr *instr = ir->code.items; instr < end; instr++)
        if (ad_has_port(instr))
            ports[instr->port] = 1;
        else if (instr->kind == AD_NUMBER)
            numbers[instr->number] = 1;
    for (size_t p = 0; p < ir->ports.count; p++)
        if (ports[p]) {
            ir->ports.items[kept] = ir->ports.items[p];
            launch->places.items[kept] = launch->places.items[p];
            ports[p] = kept++;
        }
    ir->ports.count = launch->places.count = kept;
    ir->numbers = 0;
    for (size_t k = 0; k < launch->numbers.count; k++)
        if (numbers[k]) {
            launch->numbers.items[ir->numbers] = launch->numbers.items[k];
            numbers[k] = ir->numbers++;
        }
    launch->numbers.count = ir->numbers;
    for (ad_instr *instr = ir->code.items; instr < end; instr++)
        if (ad_has_port(instr))
            instr->port = ports[instr->port];
        else if (instr->kind == AD_NUMBER)
            instr->number = numbers[instr->number];
    return AD_OK;
}

/* Tells executors which ports have equal strides, so that they compute an item's offset once. */
static void find_equal_strides(const ad_ir *ir, const ad_planned_place *places)
{
    for (uint32_t p = 0; p < ir->ports.count; p++) {
        uint32_t first = 0;
        while (memcmp(places[first].strides, places[p].strides, sizeof places->strides) != 0)
            first++;
        ir->ports.items[p].same_strides_distance = p - first;
    }
}

static ad_hash hash_of(const ad_ir *ir)
{
    ad_hash hash = {.low = (uint64_t)ir->rank};
    hash = ad_hash_add(hash, ir->code.items, ir->code.count * sizeof *ir->code.items);
    if (ir->constants.count)
        hash = ad_hash_add(hash, ir->constants.items, ir->constants.count * sizeof(double));
    for (const ad_port *port = ir->ports.items; port < ir->ports.items + ir->ports.count; port++) {
        const uint64_t words[] = {port->type, port->order, port->same_strides_distance,
                                  port->rewritten};
        hash = ad_hash_add(hash, words, sizeof words);
    }
    return hash;
}

static ad_status copy_code(const void *key, const void *context, ad_ir *ir, bool *relaxed)
{
    (void)key, (void)relaxed;
    return ad_ir_copy(context, ir);
}

uint32_t ad_launch_port(ad_planned_launch *launch, ad_builder *builder, ad_planned_place place,
                        ad_type type)
{
    for (uint32_t p = 0; p < launch->places.count; p++) {
        const ad_planned_place *known = &launch->places.items[p];
        if (known->offset == place.offset && known->slot == place.slot &&
            builder->status == AD_OK && builder->ir.ports.items[p].type == type &&
            !memcmp(known->strides, place.strides, sizeof place.strides))
            return p;
    }
    ad_builder_fail(builder, ad_vector_push(&launch->places, place) ? AD_OK : ad_fail_memory());
    const bool adjacent = place.strides[builder->ir.rank - 1] == 1;
    return ad_builder_add_port(
        builder,
        (ad_port){.width = 1, .type = type, .order = adjacent ? AD_ORDER_ITEMS : AD_ORDER_ANY});
}

/* It is enough to compare buffers: an item never loads through one what it stores through
 * another. */
void ad_launch_mark_rewritten(const ad_planned_launch *launch, ad_ir *ir, const ad_view *slots,
                              size_t partials)
{
    const ad_planned_place *places = launch->places.items;
    const uint32_t last_view_slot = AD_SLOT_PARTIAL_SUMS((uint32_t)partials);
    const ad_buffer *marked = NULL; /* the stores of a long C loop go to one buffer */
    for (const ad_instr *store = ir->code.items; store < ir->code.items + ir->code.count; store++) {
        if (!ad_instr_has(store, AD_WRITES_PORT) || places[store->port].slot > last_view_slot)
            continue;
        const ad_buffer *x = slots[places[store->port].slot].buffer;
        for (size_t p = 0; x != marked && p < ir->ports.count; p++)
            ir->ports.items[p].rewritten |=
                places[p].slot <= last_view_slot && slots[places[p].slot].buffer == x;
        marked = x;
    }
}

ad_status ad_launch_finish(ad_ir *ir, ad_space space, ad_planned_launch *launch)
{
    AD_TRY(drop_unused(ir, launch));
    find_equal_strides(ir, launch->places.items);
    AD_TRY(ad_ir_check_pass(ir, "finish_launch"));
    const ad_hash key = hash_of(ir);
    AD_TRY(ad_plans_get(&plans, space, &key, sizeof key, copy_code, ir, &launch->compiled));
    if (ir->code.count <= AD_FUSIBLE_LENGTH && ad_ir_is_straight_line(ir))
        ad_ir_move(ir, &launch->code);
    return AD_OK;
}
