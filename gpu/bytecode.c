/* Encodes code as bytecode for the GPU's interpreter (interpreter.cuh). Each instruction becomes a
 * step or a few, and each value gets a slot of scratch memory:
 *
 *     v1 = load port0[0]        0: LOAD   slot 0 <- port 0, column 0
 *     v2 = constant 2           1: APPLY  slot 0 <- mul slot 0, constant 1
 *     v3 = mul v1, v2           2: STORE  port 1, column 0 <- slot 0
 *     store port1[0], v3        3: STOP
 *
 * A warp takes the turns of a region while any of its lanes has one left. The others sleep:
 *
 *     v3 = loop 0, n            0: MOVE          i <- 0
 *       v4 = carry x, of v3     1: MOVE          v4 <- x
 *                               2: INTEGER       test <- ilt i, n
 *                               3: SLEEP_UNLESS  test; if all sleep, go to 9
 *       v5 = sin v4             4: APPLY         v5 <- sin v4
 *       v6:  next v5, of v4     5: MOVE          v6 <- v5
 *     v7:  end of v3            6: MOVE          v4 <- v6
 *                               7: INTEGER       i <- iadd i, 1
 *                               8: JUMP          to 2
 *                               9: WAKE          those that fell asleep at this depth */
#include "gpu/indices.h"
#include "gpu/partition.h"
#include "gpu/tables.h"
#include "ir/integers.h"
#include "ir/regions.h"

#include <string.h>

enum {
    /* The forward code that the reverse sweep computes again at a time, in units of ad_instr_cost.
     * Interpreted code is so long that the values kept between segments take most of the scratch
     * memory, so few and long segments take the least. */
    SEGMENT_COST = 1000
};

/* A region whose end has not been reached. */
typedef struct open_region {
    uint32_t head; /* the step at which each turn begins */
    /* The steps that put lanes to sleep, whose targets the end fills in. A loop that starts at its
     * lanes' greatest bound has a second one, for those that have not reached their own. */
    uint32_t exit, wait;
    bool has_wait;
} open_region;

typedef struct encoder {
    const ad_ir *ir;
    ad_partition *partition;
    uint32_t *operands; /* by instruction: how a step names its value */
    const bool *same;   /* ad_ir_same_in_step, unless the code is straight-line */
    uint32_t zero, one; /* the operands for these integers */
    uint32_t test;      /* a slot for the conditions of loops */
    AD_VECTOR(open_region) regions;
    bool failed; /* memory ran short */
} encoder;

static uint32_t next_step(const encoder *e)
{
    return (uint32_t)e->partition->steps.count;
}

static void add_step(encoder *e, ad_gpu_step step)
{
    e->failed |= !ad_vector_push(&e->partition->steps, step);
}

static uint32_t add_constant(encoder *e, uint64_t bits)
{
    double constant;
    memcpy(&constant, &bits, sizeof constant);
    const uint32_t operand = AD_CONSTANT_OPERAND | (uint32_t)e->partition->constants.count;
    e->failed |= !ad_vector_push(&e->partition->constants, constant);
    return operand;
}

static uint64_t halves(uint32_t low, uint32_t high)
{
    return (uint64_t)high << 32 | low;
}

static void add_move(encoder *e, uint32_t to, uint32_t from)
{
    add_step(e, (ad_gpu_step){.action = AD_STEP_MOVE, .out = to, .in = {from, e->zero, e->zero}});
}

static void add_integer(encoder *e, ad_integer_op op, uint32_t out, uint32_t a, uint32_t b)
{
    add_step(e,
             (ad_gpu_step){.action = AD_STEP_INTEGER, .op = op, .out = out, .in = {a, b, e->zero}});
}

/* Each region has two depths at which lanes can sleep: an odd one for those that have left it, and
 * an even one for those that wait for their first turn. Returns the step's position. */
static uint32_t add_control(encoder *e, uint8_t action, uint32_t operand, uint32_t target,
                            bool is_waiting)
{
    const uint32_t position = next_step(e), depth = 2 * (uint32_t)e->regions.count - !is_waiting;
    add_step(e, (ad_gpu_step){.action = action,
                              .in = {operand, e->zero, e->zero},
                              .bits = halves(target, depth)});
    return position;
}

/* Writes the test at the start of each turn of a loop. */
static void begin_turns(encoder *e, ad_ref loop, open_region *region)
{
    const ad_instr *instr = &e->ir->code.items[loop];
    const uint32_t counter = e->operands[loop], lower = e->operands[instr->args[AD_LOWER_BOUND]],
                   upper = e->operands[instr->args[AD_UPPER_BOUND]];
    region->has_wait = ad_starts_at_greatest_bound(instr, e->same);
    add_move(e, counter, instr->descending ? upper : lower);
    if (region->has_wait)
        add_step(e, (ad_gpu_step){.action = AD_STEP_GREATEST_BOUND,
                                  .out = counter,
                                  .in = {lower, upper, e->zero}});
    region->head = next_step(e);
    add_integer(e, AD_INT_LT, e->test, instr->descending ? lower : counter,
                instr->descending ? counter : upper);
    region->exit = add_control(e, AD_STEP_SLEEP_UNLESS, e->test, 0, false);
    if (instr->descending)
        add_integer(e, AD_INT_SUB, counter, counter, e->one);
    if (region->has_wait) {
        add_integer(e, AD_INT_LT, e->test, counter, upper);
        region->wait = add_control(e, AD_STEP_SLEEP_UNLESS, e->test, 0, true);
    }
}

static void begin_region(encoder *e, ad_ref opener)
{
    const ad_instr *code = e->ir->code.items;
    for (ad_ref c = opener + 1; code[c].kind == AD_CARRY; c++)
        add_move(e, e->operands[c], e->operands[code[c].args[AD_VALUE]]);
    e->failed |= !ad_vector_push(&e->regions, (open_region){0});
    if (e->failed)
        return;
    open_region *region = &e->regions.items[e->regions.count - 1];
    if (code[opener].kind == AD_LOOP)
        begin_turns(e, opener, region);
    else
        region->exit = add_control(e, AD_STEP_SLEEP_UNLESS,
                                   e->operands[code[opener].args[AD_VALUE]], 0, false);
}

/* Writes the step that wakes the lanes which an earlier one has put to sleep, as its target. */
static void add_wake(encoder *e, uint32_t sleep, bool is_waiting)
{
    const uint32_t wake = add_control(e, AD_STEP_WAKE, e->zero, 0, is_waiting);
    if (!e->failed)
        e->partition->steps.items[sleep].bits |= wake;
}

static void end_region(encoder *e, ad_ref end)
{
    const ad_instr *code = e->ir->code.items;
    const ad_ref opener = code[end].args[AD_LINK], stop = code[end].args[AD_VALUE];
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an end follows its opener */
    const open_region region = e->regions.items[e->regions.count - 1];
    if (stop != AD_REF_UNUSED)
        add_control(e, AD_STEP_LAST_TURN_IF, e->operands[stop], 0, false);
    for (ad_ref next = end - 1; code[next].kind == AD_NEXT; next--)
        add_move(e, e->operands[code[next].args[AD_LINK]], e->operands[next]);
    if (region.has_wait)
        add_wake(e, region.wait, true);
    if (code[opener].kind == AD_LOOP) {
        if (!code[opener].descending)
            add_integer(e, AD_INT_ADD, e->operands[opener], e->operands[opener], e->one);
        add_control(e, AD_STEP_JUMP, e->zero, region.head, false);
    }
    add_wake(e, region.exit, false);
    e->regions.count--;
}

/* Fills in what a step needs to access the instruction's port. */
static void describe_port(const encoder *e, const ad_instr *instr, ad_gpu_step *step)
{
    static const uint8_t types[] = {[AD_FLOAT64] = AD_STEP_FLOAT64,
                                    [AD_FLOAT32] = AD_STEP_FLOAT32,
                                    [AD_INT32] = AD_STEP_INT32,
                                    [AD_INT64] = AD_STEP_INT64};
    step->type = types[e->ir->ports.items[instr->port].type];
    step->bits = instr->bits;
}

/* The step of most kinds. One that loads what all items share has the row 0. */
static ad_gpu_step plain_step(const encoder *e, ad_ref ref)
{
    static const uint8_t actions[AD_KIND_COUNT] = {[AD_APPLY] = AD_STEP_APPLY,
                                                   [AD_INTEGER] = AD_STEP_INTEGER,
                                                   [AD_INDEX] = AD_STEP_INDEX,
                                                   [AD_NUMBER] = AD_STEP_NUMBER,
                                                   [AD_DRAW] = AD_STEP_DRAW,
                                                   [AD_UNIFORM] = AD_STEP_LOAD,
                                                   [AD_LOAD] = AD_STEP_LOAD,
                                                   [AD_GATHER] = AD_STEP_LOAD,
                                                   [AD_STORE] = AD_STEP_STORE,
                                                   [AD_SCATTER] = AD_STEP_STORE,
                                                   [AD_SCATTER_ADD] = AD_STEP_SCATTER_ADD,
                                                   [AD_REDUCE] = AD_STEP_REDUCE,
                                                   [AD_REDUCE_M2] = AD_STEP_REDUCE_M2,
                                                   [AD_TALLY] = AD_STEP_TALLY,
                                                   [AD_CHECK] = AD_STEP_CHECK,
                                                   [AD_STATUS] = AD_STEP_STATUS,
                                                   [AD_NEXT] = AD_STEP_MOVE,
                                                   [AD_ARRAY] = AD_STEP_ARRAY,
                                                   [AD_COLUMNS] = AD_STEP_COLUMNS,
                                                   [AD_GET] = AD_STEP_GET,
                                                   [AD_SET] = AD_STEP_SET,
                                                   [AD_ADD_TO] = AD_STEP_ADD_TO,
                                                   [AD_STORE_ARRAY] = AD_STEP_STORE_ARRAY,
                                                   [AD_REDUCE_ARRAY] = AD_STEP_REDUCE_ARRAY,
                                                   [AD_REDUCE_ARRAY_M2] = AD_STEP_REDUCE_ARRAY_M2};
    const ad_instr *code = e->ir->code.items, *instr = &code[ref];
    ad_gpu_step step = {.action =
                            ad_is_bit_exact(instr) ? AD_STEP_APPLY_EXACT : actions[instr->kind],
                        .op = instr->op,
                        .out = e->operands[ref],
                        .bits = instr->bits};
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        step.in[k] = e->operands[instr->args[k]];
    if (ad_has_port(instr))
        describe_port(e, instr, &step);
    if (instr->args[AD_ROW] != AD_REF_UNUSED || instr->kind == AD_UNIFORM ||
        instr->kind == AD_GATHER || ad_instr_has(instr, AD_SCATTERS))
        step.flags |= AD_STEP_HAS_ROW;
    const ad_ref value = ad_instr_has(instr, AD_WRITES_PORT) ? instr->args[AD_VALUE] : ref;
    if (code[value].type == AD_I64)
        step.flags |= AD_STEP_INTEGER_VALUE;
    return step;
}

/* Writes the steps that declare, write or sum a local array: one for its table, and one for the
 * item's own array, where it has those. */
static void add_array_steps(encoder *e, ad_ref ref, ad_ref array)
{
    static const uint8_t table_actions[AD_KIND_COUNT] = {[AD_ARRAY] = AD_STEP_TABLE,
                                                         [AD_ADD_TO] = AD_STEP_ADD_TO_TABLE,
                                                         [AD_REDUCE_ARRAY] = AD_STEP_REDUCE_TABLE};
    const ad_instr *declared = &e->ir->code.items[array];
    const ad_kind kind = e->ir->code.items[ref].kind;
    const ad_array_places *places = &e->partition->arrays.places[array];
    ad_gpu_step step = plain_step(e, ref);
    if (places->table.memory != AD_IN_NO_MEMORY && kind != AD_REDUCE_ARRAY_M2) {
        ad_gpu_step of_table = step;
        of_table.action = table_actions[kind];
        of_table.in[AD_THE_ARRAY] = e->zero;
        of_table.bits = halves(places->table.start, declared->size);
        add_step(e, of_table);
        if (kind == AD_REDUCE_ARRAY || places->own.memory == AD_IN_NO_MEMORY)
            return;
    }
    step.bits = halves(places->own.start, declared->size);
    step.flags = (declared->zeroed ? AD_STEP_ZEROED : 0) |
                 (places->own.memory == AD_IN_GROWING_ROWS ? AD_STEP_GROWING : 0);
    add_step(e, step);
}

static void add_get(encoder *e, ad_ref ref)
{
    const ad_instr *array = &e->ir->code.items[e->ir->code.items[ref].args[AD_THE_ARRAY]];
    ad_gpu_step step = plain_step(e, ref);
    if (array->kind == AD_CONSTANTS) {
        step.action = AD_STEP_GET_CONSTANT;
        step.bits = array->bits;
    } else if (array->kind != AD_ARRAY) {
        step.action = AD_STEP_GET_COLUMN;
        describe_port(e, array, &step);
    }
    add_step(e, step);
}

static void encode(encoder *e, ad_ref ref)
{
    const ad_instr *instr = &e->ir->code.items[ref];
    switch (instr->kind) {
    case AD_CONSTANT:
    case AD_INTEGER_CONSTANT:
    case AD_SHARED_COLUMNS:
    case AD_CONSTANTS:
    case AD_CARRY:
    case AD_BEGIN_REVERSE:
        break;
    case AD_LOOP:
    case AD_IF:
        begin_region(e, ref);
        break;
    case AD_END:
        end_region(e, ref);
        break;
    case AD_RESULT:
        add_move(e, e->operands[ref], e->operands[instr->args[AD_LINK]]);
        break;
    case AD_GET:
        add_get(e, ref);
        break;
    case AD_ARRAY:
        add_array_steps(e, ref, ref);
        break;
    case AD_ADD_TO:
    case AD_REDUCE_ARRAY:
    case AD_REDUCE_ARRAY_M2:
        add_array_steps(e, ref, instr->args[AD_THE_ARRAY]);
        break;
    case AD_STORE_ARRAY: {
        ad_gpu_step step = plain_step(e, ref);
        step.out = instr->size;
        add_step(e, step);
        break;
    }
    default:
        add_step(e, plain_step(e, ref));
    }
}

/* Whether the instruction has a slot. That of an array says where the array lies. */
static bool has_slot(const ad_instr *instr)
{
    return (ad_instr_has(instr, AD_HAS_VALUE) && !ad_is_constant(instr)) ||
           instr->kind == AD_NEXT || instr->kind == AD_ARRAY || instr->kind == AD_COLUMNS;
}

/* A step reads its operands before it writes, so its result may take the slot of one. But a
 * region's opener and its end are several steps, which set all the carries. So what those read must
 * outlast them. */
static ad_status assign_slots(const ad_ir *ir, ad_partition *partition)
{
    const ad_instr *code = ir->code.items;
    const ad_ref length = (ad_ref)ir->code.count;
    AD_SCOPED uint32_t *last_uses = ad_ir_last_uses(ir, NULL);
    partition->lifetimes = ad_array_new(length, sizeof *partition->lifetimes);
    if (!last_uses || !partition->lifetimes)
        return ad_fail_memory();
    for (ad_ref i = 0; i < length; i++) {
        if (!has_slot(&code[i]))
            continue;
        ad_ref dies = AD_MAX(last_uses[i], i + 1);
        while (dies < length && (code[dies].kind == AD_NEXT || code[dies].kind == AD_CARRY ||
                                 ad_instr_has(&code[dies], AD_OPENS_REGION)))
            dies++;
        partition->lifetimes[i] = (ad_lifetime){.born = i, .dies = dies};
    }
    return ad_slots_assign(partition->lifetimes, length, length, &partition->slots);
}

static ad_status write_steps(const ad_ir *ir, ad_partition *partition)
{
    const ad_instr *code = ir->code.items;
    AD_SCOPED uint32_t *operands = ad_array_new(ir->code.count, sizeof *operands);
    AD_SCOPED bool *same = partition->has_control ? ad_ir_same_in_step(ir) : NULL;
    if (!operands || (partition->has_control && !same) ||
        !ad_vector_reserve(&partition->steps, ir->code.count + 1))
        return ad_fail_memory();
    encoder e = {.ir = ir, .partition = partition, .operands = operands, .same = same};
    e.zero = add_constant(&e, 0);
    e.one = add_constant(&e, 1);
    e.test = partition->slots;
    partition->slots += partition->has_control;
    for (size_t i = 0; i < ir->code.count; i++)
        operands[i] = has_slot(&code[i])         ? partition->lifetimes[i].slot
                      : ad_is_constant(&code[i]) ? add_constant(&e, code[i].bits)
                                                 : e.zero;
    for (ad_ref i = 0; i < ir->code.count && !e.failed; i++)
        encode(&e, i);
    add_step(&e, (ad_gpu_step){.action = AD_STEP_STOP});
    free(e.regions.items);
    return e.failed ? ad_fail_memory() : AD_OK;
}

ad_status ad_partition_encode(ad_ir *ir, ad_partition *partition)
{
    *partition = (ad_partition){.count = 1, .items_per_thread = 1};
    AD_TRY(ad_tables_mask_terms(ir));
    AD_TRY(ad_ir_recompute(
        ir, (ad_recompute_policy){.segment = SEGMENT_COST, .keep = UINT32_MAX, .reload = true}));
    AD_TRY(ad_partition_survey(ir, partition));
    AD_TRY(assign_slots(ir, partition));
    return write_steps(ir, partition);
}
