/* Encodes code as bytecode for the GPU's interpreter (interpreter.cuh). Each instruction becomes a
 * step, and each value gets a slot of scratch memory. Constants follow the last step:
 *
 *     v1 = load port0[0]        0: LOAD   slot 0 <- port 0, column 0
 *     v2 = constant 2           1: APPLY  slot 0 <- mul slot 0, entry 5
 *     v3 = mul v1, v2           2: STORE  port 1, column 0 <- slot 0
 *     store port1[0], v3        3: STOP
 *                               4: the constant 0, which all unused operands name
 *                               5: the constant 2 */
#include "gpu/partition.h"

enum {
    /* The forward code that the reverse sweep computes again at a time, in units of ad_instr_cost.
     * Interpreted code is so long that the values kept between segments take most of the scratch
     * memory, so few and long segments take the least. */
    SEGMENT_COST = 1000
};

/* Fills in all of a step but its result and its operands. */
static ad_gpu_step encode(const ad_instr *instr, const ad_ir *ir)
{
    /* A uniform load is a gather whose row is the constant 0. */
    static const uint8_t actions[AD_KIND_COUNT] = {
        [AD_APPLY] = AD_STEP_APPLY,     [AD_INDEX] = AD_STEP_INDEX,
        [AD_NUMBER] = AD_STEP_NUMBER,   [AD_DRAW] = AD_STEP_DRAW,
        [AD_UNIFORM] = AD_STEP_GATHER,  [AD_LOAD] = AD_STEP_LOAD,
        [AD_GATHER] = AD_STEP_GATHER,   [AD_STORE] = AD_STEP_STORE,
        [AD_SCATTER] = AD_STEP_SCATTER, [AD_SCATTER_ADD] = AD_STEP_SCATTER_ADD,
        [AD_REDUCE] = AD_STEP_REDUCE,   [AD_REDUCE_M2] = AD_STEP_REDUCE_M2,
        [AD_TALLY] = AD_STEP_TALLY};
    static const uint8_t types[] = {[AD_FLOAT64] = AD_STEP_FLOAT64,
                                    [AD_FLOAT32] = AD_STEP_FLOAT32,
                                    [AD_INT32] = AD_STEP_INT32,
                                    [AD_INT64] = AD_STEP_INT64};
    ad_gpu_step step = {.action = actions[instr->kind], .op = instr->op, .bits = instr->bits};
    if (ad_is_bit_exact(instr))
        step.action = AD_STEP_APPLY_EXACT;
    if (ad_instr_has(instr, AD_READS_PORT | AD_WRITES_PORT))
        step.type = types[ir->ports.items[instr->port].type];
    return step;
}

static bool is_step(const ad_instr *instr)
{
    return instr->kind != AD_CONSTANT && instr->kind != AD_BEGIN_REVERSE;
}

/* Writes the steps, one more that stops, and then the constants. */
static ad_status write_steps(const ad_ir *ir, ad_partition *partition)
{
    const ad_instr *code = ir->code.items;
    AD_SCOPED uint32_t *operands = ad_array_new(ir->code.count, sizeof *operands);
    if (!operands || !ad_vector_reserve(&partition->steps, ir->code.count + 1))
        return ad_fail_memory();
    size_t end = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        end += is_step(&code[i]);
    ad_gpu_step *steps = partition->steps.items, *next = steps;
    steps[end++] = (ad_gpu_step){.action = AD_STEP_STOP};
    for (size_t i = 0; i < ir->code.count; i++) {
        if (!is_step(&code[i])) {
            operands[i] = AD_CONSTANT_OPERAND | (uint32_t)end;
            steps[end++] = (ad_gpu_step){.bits = code[i].bits};
            continue;
        }
        *next = encode(&code[i], ir);
        operands[i] = partition->lifetimes[i].slot;
        next->out = operands[i];
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            next->in[k] = operands[code[i].args[k]];
        next->has_row = code[i].args[AD_ROW] != AD_REF_UNUSED;
        next++;
    }
    partition->steps.count = end;
    return AD_OK;
}

ad_status ad_partition_encode(ad_ir *ir, ad_partition *partition)
{
    *partition = (ad_partition){.count = 1, .items_per_thread = 1};
    AD_TRY(ad_ir_recompute(
        ir, (ad_recompute_policy){.segment = SEGMENT_COST, .keep = UINT32_MAX, .reload = true}));
    const ad_ref length = (ad_ref)ir->code.count;
    AD_SCOPED uint32_t *last_uses = ad_ir_last_uses(ir, NULL);
    partition->lifetimes = ad_array_new(length, sizeof *partition->lifetimes);
    if (!last_uses || !partition->lifetimes)
        return ad_fail_memory();
    /* A step reads its operands before it writes, so its result may take the slot of one. */
    for (ad_ref i = 0; i < length; i++)
        if (is_step(&ir->code.items[i]) && !ad_has_effect(&ir->code.items[i]))
            partition->lifetimes[i] = (ad_lifetime){.born = i, .dies = AD_MAX(last_uses[i], i + 1)};
    ad_partition_count_outputs(ir, partition);
    AD_TRY(ad_slots_assign(partition->lifetimes, length, length, &partition->slots));
    return write_steps(ir, partition);
}
