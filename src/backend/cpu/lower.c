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
#include "ir/integers.h"

enum {
    /* The two operations of a pair are at most this many instructions apart. The pair runs in the
     * place of the second, so it keeps the operands of the first alive until then. */
    PAIR_DISTANCE = 16
};

/* The loads or the stores of AD_WINDOW neighbouring columns; AD_REF_NONE where there is none. */
typedef struct ad_cpu_window {
    ad_ref columns[AD_WINDOW];
} window;

uint32_t ad_lowering_new_location(ad_lowering *l, ad_ref ref)
{
    if (!l->facts[ref].is_scalar)
        return ad_lowering_new_value(l);
    ad_instr scalar = ad_instr_renamed(l->code[ref], l->locations);
    if (scalar.kind == AD_GET)
        scalar.args[AD_THE_ARRAY] = l->code[ref].args[AD_THE_ARRAY];
    l->failed |= !ad_vector_push(&l->plan->scalars, scalar);
    return (uint32_t)l->plan->scalars.count - 1;
}

/* Adds a step with one operand, and returns the location of its result, which is a slot. */
static uint32_t convert(ad_lowering *l, uint32_t handler, ad_ref instr, uint32_t from)
{
    const uint32_t slot = ad_lowering_new_value(l);
    ad_lowering_add_step(
        l, (ad_step){
               .handler = handler, .instr = instr, .out = slot, .in = {ad_lowering_use(l, from)}});
    return slot;
}

uint32_t ad_lowering_in_slot(ad_lowering *l, ad_ref ref)
{
    if (!l->facts[ref].is_scalar)
        return l->locations[ref];
    return convert(l, AD_ARITHMETIC_HANDLERS + AD_DO_ASSIGN, ref, l->locations[ref]);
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
    if (instr->kind == AD_INTEGER) {
        step.handler = AD_INTEGER_HANDLER(ad_integer_op_of(instr));
        arity = AD_MIN(ad_integer_ops[ad_integer_op_of(instr)].arity, AD_MAX_OPERANDS);
    }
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
        step.handler += (uint32_t)l->facts[args[k]].is_scalar << k;
    }
    l->locations[i] = ad_lowering_new_value(l);
    step.out = l->locations[i];
    ad_lowering_add_step(l, step);
}

/* The location of operand k, as a transfer's handler wants it. A skip operand that is left out is
 * 0, by which the handler knows it. */
static uint32_t operand_of(ad_lowering *l, ad_ref i, int k)
{
    const ad_instr *instr = &l->code[i];
    const ad_ref operand = instr->args[k];
    switch (ad_kinds[instr->kind].operands[k]) {
    case AD_OPERAND_VALUE:
    case AD_OPERAND_ANY:
        return ad_lowering_in_slot(l, operand);
    case AD_OPERAND_ROW:
        return operand || instr->kind == AD_GATHER || ad_instr_has(instr, AD_SCATTERS)
                   ? ad_lowering_in_slot(l, operand)
                   : 0;
    case AD_OPERAND_INTEGER:
    case AD_OPERAND_ARRAY:
        return l->locations[operand];
    case AD_OPERAND_SKIP:
        if (l->facts[i].is_masked ||
            (l->has_checks && (l->facts[i].owner || ad_instr_has(instr, AD_CALLS))))
            return convert(l, AD_ARITHMETIC_HANDLERS + AD_DO_SKIP, i, l->locations[operand]);
        return operand ? ad_lowering_in_slot(l, operand) : 0;
    default:
        return 0;
    }
}

static void list_reductions(ad_lowering *l, const ad_instr *instr)
{
    const bool is_m2 = instr->kind == AD_REDUCE_M2 || instr->kind == AD_REDUCE_ARRAY_M2;
    ad_instr entry = *instr;
    entry.kind = is_m2 ? AD_REDUCE_M2 : AD_REDUCE;
    entry.size = AD_MAX(instr->size, 1);
    l->plan->has_m2 |= is_m2;
    l->plan->only_sums &= !is_m2 && instr->op == AD_OP_ADD;
    for (uint32_t k = 0; k < entry.size; k++, entry.column++)
        l->failed |= !ad_vector_push(&l->plan->reductions, entry);
}

static void lower_transfer(ad_lowering *l, ad_ref i, ad_transfer_kind transfer)
{
    const ad_instr *instr = &l->code[i];
    ad_step step = {.handler = AD_ARITHMETIC_HANDLERS + transfer, .instr = i};
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        step.in[k] = operand_of(l, i, k);
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        ad_lowering_use(l, step.in[k]);
    if (instr->kind == AD_GUARD)
        l->plan->guard = l->plan->steps.count;
    if (ad_instr_has(instr, AD_REDUCES))
        list_reductions(l, instr);
    if (ad_instr_has(instr, AD_HAS_VALUE)) {
        l->locations[i] = ad_lowering_new_value(l);
        step.out = l->locations[i];
    }
    ad_lowering_add_step(l, step);
}

static void lower_scalar(ad_lowering *l, ad_ref i)
{
    l->locations[i] = ad_lowering_new_location(l, i);
    ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + AD_DO_SCALAR,
                                      .instr = i,
                                      .out = l->locations[i]});
}

/* The window of a load or a store, or NULL if its port is not moved in windows. */
static window *window_of(const ad_lowering *l, const ad_instr *instr)
{
    const ad_port *port = &l->plan->ir.ports.items[instr->port];
    if (port->order != AD_ORDER_COLUMNS || port->type != AD_FLOAT64 ||
        l->facts[instr - l->code].owner || port->rewritten)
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
        slots[k] =
            loads ? l->locations[access] : ad_lowering_in_slot(l, l->code[access].args[AD_VALUE]);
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
    const uint32_t row = ad_lowering_use(l, operand_of(l, i, AD_ROW));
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

/* Whether a draw is made with the other of its pair. The rest go through the tile's cache. */
static bool is_fixed_draw(const ad_lowering *l, ad_ref i)
{
    return l->code[i].kind == AD_DRAW && !l->code[i].args[0] && !l->facts[i].owner;
}

static ad_transfer_kind transfer_of(const ad_lowering *l, const ad_instr *instr)
{
    static const ad_transfer_kind transfers[AD_KIND_COUNT] = {
        [AD_INDEX] = AD_DO_INDEX,
        [AD_DRAW] = AD_DO_NUMBERED_DRAW,
        [AD_LOAD] = AD_DO_LOAD,
        [AD_GATHER] = AD_DO_GATHER,
        [AD_STORE] = AD_DO_STORE,
        [AD_SCATTER] = AD_DO_SCATTER,
        [AD_SCATTER_ADD] = AD_DO_SCATTER,
        [AD_REDUCE] = AD_DO_REDUCE,
        [AD_REDUCE_M2] = AD_DO_REDUCE_M2,
        [AD_TALLY] = AD_DO_TALLY,
        [AD_GUARD] = AD_DO_GUARD,
        [AD_CHECK] = AD_DO_CHECK,
        [AD_STATUS] = AD_DO_STATUS,
        [AD_ARRAY] = AD_DO_ARRAY,
        [AD_COLUMNS] = AD_DO_STAGE,
        [AD_GET] = AD_DO_GET,
        [AD_SET] = AD_DO_WRITE,
        [AD_ADD_TO] = AD_DO_WRITE,
        [AD_STORE_ARRAY] = AD_DO_STORE_ARRAY,
        [AD_REDUCE_ARRAY] = AD_DO_REDUCE_ARRAY,
        [AD_REDUCE_ARRAY_M2] = AD_DO_REDUCE_ARRAY_M2,
        [AD_CALL_ARGUMENT] = AD_DO_CALL_ARGUMENT,
        [AD_CALL] = AD_DO_CALL,
        [AD_CALL_PULLBACK] = AD_DO_CALL,
        [AD_CALL_RESULT] = AD_DO_CALL_RESULT};
    if (instr->kind == AD_GET && !l->facts[instr->args[AD_THE_ARRAY]].is_local)
        return AD_DO_GET_COLUMN;
    return transfers[instr->kind];
}

static void lower_instr(ad_lowering *l, ad_ref i)
{
    const ad_instr *instr = &l->code[i];
    const ad_kind kind = instr->kind;
    /* The first operation of a pair is lowered with the second. */
    if (l->facts[i].is_uniform || kind == AD_BEGIN_REVERSE ||
        (kind == AD_APPLY && l->paired_with[i] > i))
        return;
    if (ad_instr_has(instr, AD_IS_ARRAY) && !l->facts[i].is_local)
        l->locations[i] = l->locations[instr->args[AD_ROW]];
    else if (l->facts[i].is_scalar)
        lower_scalar(l, i);
    else if (is_fixed_draw(l, i))
        lower_draw(l, i);
    else if (kind == AD_APPLY || kind == AD_INTEGER)
        lower_arithmetic(l, i);
    else if ((kind != AD_LOAD && kind != AD_STORE) || !lower_window(l, i))
        lower_transfer(l, i, transfer_of(l, instr));
}

void ad_lower_between(ad_lowering *l, ad_ref begin, ad_ref end)
{
    for (ad_ref i = begin; i < end && !l->failed;) {
        if (l->kernel_of && l->kernel_of[i])
            i = ad_lower_kernel(l, i);
        else if (ad_instr_has(&l->code[i], AD_OPENS_REGION))
            i = ad_lower_region(l, i);
        else
            lower_instr(l, i++);
    }
}

/* Whether the instruction is free to become half of a pair. Code with kernels has no pairs. */
static bool can_pair(const ad_lowering *l, ad_ref i)
{
    return l->code[i].kind == AD_APPLY && l->code[i].op < (int)AD_ARITHMETIC &&
           !l->facts[i].is_scalar && !l->paired_with[i] && !l->kernel_of;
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
        if (is_fixed_draw(l, i))
            l->failed |= !ad_vector_push(&draws, i);
    if (draws.count)
        qsort_r(draws.items, draws.count, sizeof *draws.items, by_draw, l->plan->ir.code.items);
    for (size_t d = 1; d < draws.count; d++) {
        const ad_ref even = draws.items[d - 1], odd = draws.items[d];
        if ((l->code[even].draw ^ l->code[odd].draw) == 1 && !l->paired_with[even] &&
            l->code[even].args[AD_ROW] == l->code[odd].args[AD_ROW]) {
            l->paired_with[even] = odd;
            l->paired_with[odd] = even;
        }
    }
    free(draws.items);
}

/* Finds the scalars, the pairs of operations and the windows, before any step is made. */
static void survey(ad_lowering *l, const uint32_t *uses)
{
    for (ad_ref i = 0, last_bracket = 0; i < l->plan->ir.code.count; i++) {
        const ad_instr *instr = &l->code[i];
        l->speculates |= instr->kind == AD_GUARD;
        l->has_checks |= instr->kind == AD_CHECK;
        l->plan->scatters_in_region |= instr->kind == AD_SCATTER_ADD && l->facts[i].owner;
        if (l->facts[i].is_uniform)
            l->locations[i] = ad_lowering_new_location(l, i);
        if (l->facts[i].is_local)
            l->plan->array_numbers[i] = (uint32_t)l->plan->array_count++;
        if (instr->kind == AD_DRAW && !is_fixed_draw(l, i))
            l->plan->remembered_pairs = 1;
        if (ad_instr_has(instr, AD_OPENS_REGION) || instr->kind == AD_END)
            last_bracket = i;
        for (int k = 0; k < 2 && can_pair(l, i); k++) {
            const ad_ref first = instr->args[k];
            if (uses[first] == 1 && i - first <= PAIR_DISTANCE && first > last_bracket &&
                can_pair(l, first)) {
                l->paired_with[first] = i;
                l->paired_with[i] = first;
            }
        }
        window *w = instr->kind == AD_LOAD || instr->kind == AD_STORE ? window_of(l, instr) : NULL;
        if (w && !w->columns[instr->column % AD_WINDOW])
            w->columns[instr->column % AD_WINDOW] = i;
    }
    l->plan->uniform_count = (uint32_t)l->plan->scalars.count;
}

/* Lists the accesses to wide ports, if straight code has several kernels to share them among. */
static void list_prefetched(ad_lowering *l)
{
    ad_cpu_plan *plan = l->plan;
    if (!plan->is_straight_line || plan->kernels.list.count < 2)
        return;
    for (ad_ref i = 1; i < plan->ir.code.count; i++) {
        const ad_instr *instr = &l->code[i];
        if ((instr->kind == AD_LOAD || instr->kind == AD_STORE) &&
            plan->ir.ports.items[instr->port].width > AD_FEW_COLUMNS)
            l->failed |= !ad_vector_push(&plan->kernels.prefetched, i);
    }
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
    plan->facts = ad_cpu_analyse_lanes(ir);
    plan->array_numbers = ad_array_new(ir->code.count, sizeof *plan->array_numbers);
    AD_SCOPED uint32_t *uses = ad_ir_use_counts(ir);
    AD_SCOPED ad_ref *paired_with = ad_array_new(ir->code.count, sizeof *paired_with);
    AD_SCOPED uint32_t *locations = ad_array_new(ir->code.count, sizeof *locations);
    AD_SCOPED uint32_t *last_uses = kernel_of ? ad_ir_last_uses(ir, NULL) : NULL;
    AD_SCOPED ad_ref *last_reader =
        kernel_of ? ad_array_new(ir->code.count, sizeof *last_reader) : NULL;
    if (!windows || !plan->facts || !plan->array_numbers || !uses || !paired_with || !locations ||
        (kernel_of && (!last_uses || !last_reader)))
        return ad_fail_memory();

    ad_lowering l = {.plan = plan,
                     .code = ir->code.items,
                     .facts = plan->facts,
                     .paired_with = paired_with,
                     .locations = locations,
                     .windows = windows,
                     .first_window = first_window,
                     .kernel_of = kernel_of,
                     .last_uses = last_uses,
                     .last_reader = last_reader};
    l.failed = !ad_vector_reserve(&l.values, 1);
    plan->only_sums = true;
    plan->is_straight_line = ad_ir_is_straight_line(ir);
    survey(&l, uses);
    pair_draws(&l);
    ad_lower_between(&l, 0, (ad_ref)ir->code.count);
    list_prefetched(&l);
    plan->work = plan->is_straight_line
                     ? (double)plan->steps.count +
                           (double)plan->kernels.statement_count / AD_STATEMENTS_PER_STEP
                     : ad_cpu_estimate_work(ir, plan->facts);
    const ad_status status = l.failed ? ad_fail_memory() : ad_lower_to_offsets(&l);
    free(l.values.items);
    return status;
}
