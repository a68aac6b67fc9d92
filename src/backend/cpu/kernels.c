/* Chooses the CPU's kernels: the runs of instructions that are compiled.
 *
 * Not every instruction can be compiled. Gathers, draws, reductions and rare operations stay steps
 * of the interpreter, and each of them would end a kernel. So the code is cut into segments, and
 * each segment is reordered to bring the instructions that can be compiled together. An instruction
 * gets the earliest *phase* that its operands allow: an even one if it is interpreted, and an odd
 * one if it is compiled. Each odd phase is a kernel:
 *
 *                              phase
 *     v1 = load port0[0]         1              v3 = draw 0
 *     v2 = mul v1, v1            1              v1 = load port0[0]      \
 *     v3 = draw 0                0      ->      v2 = mul v1, v1          > kernel
 *     v4 = add v2, v3            1              v4 = add v2, v3         /
 *     reduce add port1[0], v4    2              reduce add port1[0], v4 */
#include "backend/cpu/kernels.h"
#include "ir/passes/passes.h"
#include "ir/verify.h"

#include <dlfcn.h>

/* The arrays have an entry for each instruction, but `math` has one for each operation. */
typedef struct sorting {
    const ad_ir *ir;
    ad_vector_math *const *math;
    const bool *uniform;
    const uint32_t *segment;
    uint32_t *phase;
} sorting;

static bool is_compiled(uint32_t phase)
{
    return phase % 2 == 1;
}

/* Kernels have the operations of vectors.h and of libmvec, and contiguous accesses to doubles. */
static bool can_be_compiled(const sorting *s, ad_ref i)
{
    static const bool in_vectors_h[AD_OP_COUNT] = {
        [AD_OP_ADD] = true,     [AD_OP_SUB] = true,      [AD_OP_MUL] = true,
        [AD_OP_DIV] = true,     [AD_OP_NEG] = true,      [AD_OP_FMA] = true,
        [AD_OP_SQRT] = true,    [AD_OP_FABS] = true,     [AD_OP_COPYSIGN] = true,
        [AD_OP_FMAX] = true,    [AD_OP_FMIN] = true,     [AD_OP_LT] = true,
        [AD_OP_LE] = true,      [AD_OP_EQ] = true,       [AD_OP_NE] = true,
        [AD_OP_AND] = true,     [AD_OP_OR] = true,       [AD_OP_SELECT] = true,
        [AD_OP_MULZ] = true,    [AD_OP_MULADD] = true,   [AD_OP_MULSUB] = true,
        [AD_OP_MULADDZ] = true, [AD_OP_MULSUBZ] = true,  [AD_OP_SAME] = true,
        [AD_OP_CHAIN] = true,   [AD_OP_CHAINADD] = true, [AD_OP_CHAINSUB] = true,
        [AD_OP_MASK] = true,    [AD_OP_SIGN] = true,     [AD_OP_FMAX_SLOPE] = true};
    const ad_instr *instr = &s->ir->code.items[i];
    if (instr->kind == AD_APPLY)
        return !s->uniform[i] && !ad_is_bit_exact(instr) &&
               (in_vectors_h[instr->op] || s->math[instr->op]);
    if (instr->kind != AD_LOAD && instr->kind != AD_STORE)
        return false;
    const ad_port *port = &s->ir->ports.items[instr->port];
    return port->order == AD_ORDER_ITEMS && port->type == AD_FLOAT64 &&
           (port->width <= AD_FEW_COLUMNS || instr->kind == AD_STORE);
}

/* The earliest phases that the next instructions of a segment may take, whatever their operands. */
typedef struct phase_floors {
    uint32_t store;     /* stores keep their order, and follow the loads that they may overwrite */
    uint32_t reduction; /* reductions keep their order, by which their results are known */
    uint32_t effect;    /* no effect moves ahead of the guard */
} phase_floors;

static void assign_phases(const sorting *s)
{
    phase_floors earliest = {0};
    for (ad_ref i = 1; i < s->ir->code.count; i++) {
        const ad_instr *instr = &s->ir->code.items[i];
        if (s->segment[i] != s->segment[i - 1])
            earliest = (phase_floors){0};
        const bool writes = ad_instr_has(instr, AD_WRITES_PORT);
        const bool reads_written = (instr->kind == AD_LOAD || instr->kind == AD_GATHER) &&
                                   s->ir->ports.items[instr->port].rewritten;
        uint32_t phase = writes                            ? earliest.store
                         : reads_written                   ? earliest.store
                         : ad_instr_has(instr, AD_REDUCES) ? earliest.reduction
                                                           : 0;
        if (ad_has_effect(instr))
            phase = AD_MAX(phase, earliest.effect);
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            if (s->segment[instr->args[k]] == s->segment[i])
                phase = AD_MAX(phase, s->phase[instr->args[k]]);
        if (is_compiled(phase) != can_be_compiled(s, i))
            phase++;
        s->phase[i] = phase;
        if (writes || reads_written)
            earliest.store = AD_MAX(earliest.store, phase);
        if (ad_instr_has(instr, AD_REDUCES))
            earliest.reduction = phase;
        if (instr->kind == AD_GUARD)
            earliest.effect = phase;
    }
}

static uint64_t sort_key(const sorting *s, ad_ref i)
{
    return (uint64_t)s->segment[i] << 32 | s->phase[i];
}

/* Orders instructions by segment, then by phase, and then as they were. */
static int by_phase(const void *a, const void *b, void *s)
{
    const ad_ref i = *(const ad_ref *)a, j = *(const ad_ref *)b;
    const uint64_t x = sort_key(s, i), y = sort_key(s, j);
    return x != y ? (x > y) - (x < y) : (i > j) - (i < j);
}

ad_status ad_cpu_kernels_form(ad_ir *ir, ad_vector_math *const *math, uint32_t **kernel_of)
{
    const ad_ref length = (ad_ref)ir->code.count;
    AD_SCOPED bool *uniform = ad_ir_uniform(ir);
    AD_SCOPED uint32_t *segment = ad_array_new(length, sizeof *segment);
    AD_SCOPED uint32_t *phase = ad_array_new(length, sizeof *phase);
    AD_SCOPED ad_ref *order = ad_array_new(length, sizeof *order);
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    uint32_t *kernels = ad_array_new(length, sizeof *kernels);
    *kernel_of = kernels;
    if (!uniform || !segment || !phase || !order || !names || !kernels)
        return ad_fail_memory();
    uint32_t segments = 0;
    AD_TRY(ad_ir_cut(ir, 0, length, uniform, AD_CPU_KERNEL_COST, segment, &segments));
    sorting s = {.ir = ir, .math = math, .uniform = uniform, .segment = segment, .phase = phase};
    assign_phases(&s);
    for (ad_ref i = 0; i < length; i++)
        order[i] = i;
    qsort_r(order, length, sizeof *order, by_phase, &s);

    AD_SCOPED_IR sorted = {0};
    AD_TRY(ad_ir_copy_declarations(ir, &sorted));
    uint32_t phases = 0;
    for (ad_ref i = 0; i < length; i++) {
        if (i == 0 || sort_key(&s, order[i]) != sort_key(&s, order[i - 1]))
            phases++;
        kernels[i] = is_compiled(phase[order[i]]) ? phases : 0;
        AD_TRY(ad_ir_append(&sorted, ad_instr_renamed(ir->code.items[order[i]], names),
                            &names[order[i]]));
    }
    ad_ir_move(&sorted, ir);
    return ad_ir_check_pass(ir, "form_kernels");
}

void ad_cpu_kernels_free(ad_cpu_kernels *kernels)
{
    free(kernels->list.items);
    free(kernels->values.items);
    free(kernels->offsets.items);
    free(kernels->accesses.items);
    if (kernels->library)
        dlclose(kernels->library);
}
