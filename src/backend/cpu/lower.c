/* Lowers bound code to the interpreter's steps, and assigns slots to its values.
 *
 * Each step costs a dispatch and a trip through memory, so lowering makes as few as it can. Values
 * that all items share become scalars, two operations become one step, and so do two draws or four
 * neighbouring loads. A slot is used again as soon as its value is dead:
 *
 *     v1 = uniform port0[0]       scalar 1
 *     v2 = load port1[0]          LOAD      slot 0
 *     v3 = mul v2, v1
 *     v4 = add v3, v2             MUL, ADD  slot 0 <- slot 0, scalar 1, slot 0
 *     store port2[0], v4          STORE     slot 0 */
#include "backend/cpu/lowering.h"

enum {
    /* Plans of up to this many steps load in place. Longer ones have few loads among their steps,
     * and every step would pay for the table of addresses. */
    SHORT_CODE = 512,
    /* The two operations of a pair are at most this many instructions apart. The pair runs in the
     * place of the second, so it keeps the operands of the first alive until then. */
    PAIR_DISTANCE = 16,
    DOUBLES_PER_CACHE_LINE = 8
};

/* The loads or the stores of AD_WINDOW neighbouring columns; AD_REF_NONE where there is none. */
typedef struct ad_cpu_window {
    ad_ref columns[AD_WINDOW];
} window;

/* Returns the location of a slot that holds the value. For a scalar, it adds a step that fills
 * one. */
static uint32_t in_slot(ad_lowering *l, ad_ref ref)
{
    if (!l->uniform[ref])
        return l->locations[ref];
    const uint32_t slot = ad_lowering_new_value(l);
    ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + AD_DO_SPLAT,
                                      .instr = ref,
                                      .out = slot,
                                      .in = {l->locations[ref]}});
    return slot;
}

/* Lowers an operation, or the pair whose second operation it is. */
static void lower_arithmetic(ad_lowering *l, ad_ref i)
{
    const ad_instr *instr = &l->code[i], *first = &l->code[l->paired_with[i]];
    ad_ref args[] = {instr->args[0], instr->args[1], instr->args[2]};
    ad_step step = {.handler = AD_OP_HANDLER(instr->op), .instr = i};
    if (ad_is_bit_exact(instr) && l->plan->handlers->math[instr->op] && !l->speculates)
        step.handler = AD_EXACT_HANDLER(instr->op);
    int arity = AD_MIN(ad_ops[instr->op].arity, AD_MAX_OPERANDS);
    if (l->paired_with[i]) {
        const bool right = instr->args[1] == l->paired_with[i];
        step.handler = AD_PAIR_HANDLER(first->op, instr->op,
                                       right && (instr->op == AD_OP_SUB || instr->op == AD_OP_DIV));
        args[0] = first->args[0];
        args[1] = first->args[1];
        args[2] = instr->args[!right];
        arity = 3;
    }
    for (int k = 0; k < arity; k++) {
        step.in[k] = ad_lowering_use(l, l->locations[args[k]]);
        step.handler += (uint32_t)l->uniform[args[k]] << k;
    }
    l->locations[i] = ad_lowering_new_value(l);
    step.out = l->locations[i];
    ad_lowering_add_step(l, step);
}

/* Whether a transfer reads operand k from a slot. A value or a row is read even if it is the
 * constant 0. A skip operand that is left out stays 0, by which the handler knows it. */
static bool reads_operand(const ad_instr *instr, int k)
{
    const ad_operand_role role = ad_kinds[instr->kind].operands[k];
    return role == AD_OPERAND_VALUE || role == AD_OPERAND_ANY || role == AD_OPERAND_ROW ||
           (role == AD_OPERAND_SKIP && instr->args[k]);
}

static void lower_transfer(ad_lowering *l, ad_ref i, ad_transfer_kind transfer)
{
    const ad_instr *instr = &l->code[i];
    ad_step step = {.handler = AD_ARITHMETIC_HANDLERS + transfer, .instr = i};
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        if (reads_operand(instr, k))
            step.in[k] = in_slot(l, instr->args[k]);
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        ad_lowering_use(l, step.in[k]);
    l->plan->has_m2 |= transfer == AD_DO_REDUCE_M2;
    if (instr->kind == AD_GUARD)
        l->plan->guard = l->plan->steps.count;
    if (ad_instr_has(instr, AD_REDUCES))
        l->failed |= !ad_vector_push(&l->plan->reductions, *instr);
    if (ad_instr_has(instr, AD_HAS_VALUE)) {
        l->locations[i] = ad_lowering_new_value(l);
        step.out = l->locations[i];
    }
    ad_lowering_add_step(l, step);
}

/* The window of a load or a store, or NULL if its port is not moved in windows. */
static window *window_of(const ad_lowering *l, const ad_instr *instr)
{
    const ad_port *port = &l->plan->ir.ports.items[instr->port];
    if (port->order != AD_ORDER_COLUMNS || port->type != AD_FLOAT64)
        return NULL;
    return &l->windows[l->first_window[instr->port] + instr->column / AD_WINDOW];
}

/* Returns whether the load or store belongs to a window that is accessed in full. Such a window is
 * one step, which takes the place of its first load or of its last store. */
static bool lower_window(ad_lowering *l, ad_ref i)
{
    const window *w = window_of(l, &l->code[i]);
    const bool loads = l->code[i].kind == AD_LOAD;
    if (!w || w->columns[l->code[i].column % AD_WINDOW] != i)
        return false;
    bool due = true;
    for (int k = 0; k < AD_WINDOW; k++) {
        if (!w->columns[k])
            return false;
        due &= loads ? w->columns[k] >= i : w->columns[k] <= i;
    }
    if (!due)
        return true;
    uint32_t slots[AD_WINDOW];
    for (int k = 0; k < AD_WINDOW; k++) {
        const ad_ref access = w->columns[k];
        if (loads)
            l->locations[access] = ad_lowering_new_value(l);
        slots[k] = loads ? l->locations[access] : in_slot(l, l->code[access].args[AD_VALUE]);
    }
    for (int k = 0; !loads && k < AD_WINDOW; k++)
        ad_lowering_use(l, slots[k]);
    const ad_transfer_kind transfer = loads ? AD_DO_LOAD_WINDOW : AD_DO_STORE_WINDOW;
    ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + transfer,
                                      .instr = w->columns[0],
                                      .out = slots[0],
                                      .in = {slots[1], slots[2], slots[3]}});
    return true;
}

/* The generator makes two draws at once, so both are made at the first. If the code uses only one
 * of them, the other's slot is free again at once. */
static void lower_draw(ad_lowering *l, ad_ref i)
{
    if (l->locations[i])
        return;
    const ad_instr *instr = &l->code[i];
    const uint32_t row = ad_lowering_use(l, l->locations[instr->args[AD_ROW]]);
    uint32_t slots[2];
    for (int k = 0; k < 2; k++)
        slots[k] = ad_lowering_new_value(l);
    l->locations[i] = slots[instr->draw % 2];
    if (l->paired_with[i])
        l->locations[l->paired_with[i]] = slots[1 - instr->draw % 2];
    ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + AD_DO_DRAW,
                                      .instr = i,
                                      .out = slots[0],
                                      .in = {slots[1], [AD_ROW] = row}});
}

static void lower_instr(ad_lowering *l, ad_ref i)
{
    static const ad_transfer_kind transfers[AD_KIND_COUNT] = {[AD_INDEX] = AD_DO_INDEX,
                                                              [AD_LOAD] = AD_DO_LOAD,
                                                              [AD_GATHER] = AD_DO_GATHER,
                                                              [AD_STORE] = AD_DO_STORE,
                                                              [AD_SCATTER] = AD_DO_SCATTER,
                                                              [AD_SCATTER_ADD] = AD_DO_SCATTER,
                                                              [AD_REDUCE] = AD_DO_REDUCE,
                                                              [AD_REDUCE_M2] = AD_DO_REDUCE_M2,
                                                              [AD_TALLY] = AD_DO_TALLY,
                                                              [AD_GUARD] = AD_DO_GUARD,
                                                              [AD_CALL_ARGUMENT] =
                                                                  AD_DO_CALL_ARGUMENT,
                                                              [AD_CALL] = AD_DO_CALL,
                                                              [AD_CALL_PULLBACK] = AD_DO_CALL,
                                                              [AD_CALL_RESULT] = AD_DO_CALL_RESULT};
    const ad_kind kind = l->code[i].kind;
    /* The first operation of a pair is lowered with the second. */
    if (l->uniform[i] || kind == AD_BEGIN_REVERSE || (kind == AD_APPLY && l->paired_with[i] > i))
        return;
    if (kind == AD_DRAW)
        lower_draw(l, i);
    else if (kind == AD_APPLY)
        lower_arithmetic(l, i);
    else if ((kind != AD_LOAD && kind != AD_STORE) || !lower_window(l, i))
        lower_transfer(l, i, transfers[kind]);
}

/* Whether the instruction is free to become half of a pair. Code with kernels has no pairs. */
static bool can_pair(const ad_lowering *l, ad_ref i)
{
    return l->code[i].kind == AD_APPLY && l->code[i].op < (int)AD_ARITHMETIC && !l->uniform[i] &&
           !l->paired_with[i] && !l->kernel_of;
}

static int by_draw(const void *a, const void *b, void *code)
{
    const ad_instr *instrs = code;
    const uint64_t x = instrs[*(const ad_ref *)a].draw, y = instrs[*(const ad_ref *)b].draw;
    return (x > y) - (x < y);
}

/* Pairs each draw 2k with the draw 2k + 1. Equal draws have been merged, so each occurs once. */
static void pair_draws(ad_lowering *l)
{
    AD_VECTOR(ad_ref) draws = {0};
    for (ad_ref i = 0; i < l->plan->ir.code.count; i++)
        if (l->code[i].kind == AD_DRAW)
            l->failed |= !ad_vector_push(&draws, i);
    if (draws.count)
        qsort_r(draws.items, draws.count, sizeof *draws.items, by_draw, l->plan->ir.code.items);
    for (size_t d = 1; d < draws.count; d++) {
        const ad_ref even = draws.items[d - 1], odd = draws.items[d];
        if ((l->code[even].draw ^ l->code[odd].draw) == 1) {
            l->paired_with[even] = odd;
            l->paired_with[odd] = even;
        }
    }
    free(draws.items);
}

/* Finds the scalars, the pairs of operations and the windows, before any step is made. */
static void survey(ad_lowering *l, const uint32_t *uses)
{
    for (ad_ref i = 0; i < l->plan->ir.code.count; i++) {
        const ad_instr *instr = &l->code[i];
        l->speculates |= instr->kind == AD_GUARD;
        if (l->uniform[i]) {
            l->locations[i] = (uint32_t)l->plan->scalars.count;
            l->failed |= !ad_vector_push(&l->plan->scalars, ad_instr_renamed(*instr, l->locations));
        }
        for (int k = 0; k < 2 && can_pair(l, i); k++) {
            const ad_ref first = instr->args[k];
            if (uses[first] == 1 && i - first <= PAIR_DISTANCE && can_pair(l, first)) {
                l->paired_with[first] = i;
                l->paired_with[i] = first;
            }
        }
        window *w = instr->kind == AD_LOAD || instr->kind == AD_STORE ? window_of(l, instr) : NULL;
        if (w && !w->columns[instr->column % AD_WINDOW])
            w->columns[instr->column % AD_WINDOW] = i;
    }
}

/* Chooses the width of a tile. A wide one shares each dispatch among more items, and a narrow one
 * keeps the slots in cache. The first bound keeps them within 32 KiB, which fits the first level,
 * the next within 1 MiB, and the last within 8 MiB. Kernels have few dispatches to share, so they
 * narrow the tile sooner. A reduction needs a slot, so its tiles are never wider than a chunk. */
static size_t choose_lanes(size_t slots, bool has_kernels)
{
    if (slots <= 16)
        return slots ? AD_CHUNK : 8 * AD_CHUNK;
    return slots <= (has_kernels ? 64 : 1024) ? 128 : slots <= 16384 ? 64 : AD_LANE_BLOCK;
}

/* The offset of slot 0, which starts a cache line. */
static size_t first_slot(const ad_cpu_plan *plan)
{
    return (plan->scalars.count + DOUBLES_PER_CACHE_LINE - 1) / DOUBLES_PER_CACHE_LINE *
           DOUBLES_PER_CACHE_LINE;
}

static uint32_t offset_of(const ad_lowering *l, uint32_t location)
{
    const ad_cpu_plan *plan = l->plan;
    if (location < plan->scalars.count)
        return location;
    return (uint32_t)(first_slot(plan) +
                      l->values.items[location - plan->scalars.count].slot * plan->lanes);
}

/* Assigns slots and chooses the tile's width, and then replaces all locations with offsets. */
static ad_status assign_slots(ad_lowering *l)
{
    ad_cpu_plan *plan = l->plan;
    uint32_t slots;
    AD_TRY(ad_slots_assign(l->values.items, l->values.count, l->clock, &slots));
    plan->lanes = plan->lanes ? plan->lanes : choose_lanes(slots, l->kernel_of);
    plan->loads_in_place = l->clock <= SHORT_CODE && !l->kernel_of;
    plan->memory_size = first_slot(plan) + slots * plan->lanes;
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
    return AD_OK;
}

ad_status ad_cpu_lower(ad_cpu_plan *plan, const uint32_t *kernel_of)
{
    const ad_ir *ir = &plan->ir;
    AD_SCOPED size_t *first_window = ad_array_new(ir->ports.count + 1, sizeof *first_window);
    if (!first_window)
        return ad_fail_memory();
    for (size_t p = 0; p < ir->ports.count; p++)
        first_window[p + 1] = first_window[p] + ir->ports.items[p].width / AD_WINDOW + 1;
    for (size_t f = 0; f < ir->functions.count; f++)
        plan->call_width = AD_MAX(plan->call_width, 2 * (ir->functions.items[f]->inputs +
                                                         ir->functions.items[f]->outputs));
    AD_SCOPED window *windows = ad_array_new(first_window[ir->ports.count], sizeof *windows);
    AD_SCOPED bool *uniform = ad_ir_uniform(ir);
    AD_SCOPED uint32_t *uses = ad_ir_use_counts(ir);
    AD_SCOPED ad_ref *paired_with = ad_array_new(ir->code.count, sizeof *paired_with);
    AD_SCOPED uint32_t *locations = ad_array_new(ir->code.count, sizeof *locations);
    AD_SCOPED uint32_t *last_uses = kernel_of ? ad_ir_last_uses(ir, NULL) : NULL;
    AD_SCOPED ad_ref *last_reader =
        kernel_of ? ad_array_new(ir->code.count, sizeof *last_reader) : NULL;
    if (!windows || !uniform || !uses || !paired_with || !locations ||
        (kernel_of && (!last_uses || !last_reader)))
        return ad_fail_memory();

    ad_lowering l = {.plan = plan,
                     .code = ir->code.items,
                     .uniform = uniform,
                     .paired_with = paired_with,
                     .locations = locations,
                     .windows = windows,
                     .first_window = first_window,
                     .kernel_of = kernel_of,
                     .last_uses = last_uses,
                     .last_reader = last_reader};
    l.failed = !ad_vector_reserve(&l.values, 1);
    survey(&l, uses);
    pair_draws(&l);
    for (ad_ref i = 0; i < ir->code.count && !l.failed;) {
        if (kernel_of && kernel_of[i]) {
            i = ad_lower_kernel(&l, i);
        } else {
            lower_instr(&l, i);
            i++;
        }
    }
    const ad_status status = l.failed ? ad_fail_memory() : assign_slots(&l);
    free(l.values.items);
    return status;
}
