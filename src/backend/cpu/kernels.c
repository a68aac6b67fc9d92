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
 *     reduce add port1[0], v4    2              reduce add port1[0], v4
 *
 * A nest is a segment and a kernel by itself. The brackets of any other region, and calls, are
 * segments that stay with the interpreter. What all items share moves to the start of the code. */
#include "backend/cpu/kernels.h"
#include "ir/passes/passes.h"
#include "ir/verify.h"

#include <dlfcn.h>

/* The arrays have an entry for each instruction, but `math` has one for each operation. */
typedef struct sorting {
    const ad_ir *ir;
    ad_vector_math *const *math;
    const ad_lane_facts *facts;
    uint32_t *segment;
    uint32_t *phase;
} sorting;

static bool is_compiled(uint32_t phase)
{
    return phase % 2 == 1;
}

/* Outside nests, kernels have the operations of prelude/ and of libmvec, and contiguous accesses to
 * doubles outside regions. */
static bool can_be_compiled(const sorting *s, ad_ref i)
{
    const ad_instr *instr = &s->ir->code.items[i];
    if (s->facts[i].is_scalar)
        return false;
    if (instr->kind == AD_INTEGER)
        return true;
    if (instr->kind == AD_APPLY)
        return ad_cpu_has_operation(instr->op) || (s->math[instr->op] && !ad_is_bit_exact(instr));
    if ((instr->kind != AD_LOAD && instr->kind != AD_STORE) || s->facts[i].owner)
        return false;
    const ad_port *port = &s->ir->ports.items[instr->port];
    return port->order == AD_ORDER_ITEMS && port->type == AD_FLOAT64 &&
           (port->width <= AD_FEW_COLUMNS || instr->kind == AD_STORE);
}

/* The earliest phases that the next instructions of a segment may take, whatever their operands. */
typedef struct phase_floors {
    uint32_t store;     /* stores keep their order, and follow the loads that they may overwrite */
    uint32_t reduction; /* reductions keep their order, by which their results are known */
    uint32_t ordered;   /* checks, statuses and accesses to local arrays keep their order */
    uint32_t effect;    /* no effect moves ahead of the guard */
} phase_floors;

static void assign_phase(const sorting *s, ad_ref i, phase_floors *earliest)
{
    const ad_instr *instr = &s->ir->code.items[i];
    const ad_instr *source =
        instr->kind == AD_GET ? &s->ir->code.items[instr->args[AD_THE_ARRAY]] : instr;
    const bool reads_written = ad_has_port(source) && s->ir->ports.items[source->port].rewritten;
    const bool follows_stores =
        ad_instr_has(instr, AD_WRITES_PORT) || reads_written || instr->kind == AD_STORE_ARRAY;
    const bool is_ordered = ad_instr_has(instr, AD_ORDERED) || instr->kind == AD_CHECK ||
                            ad_kinds[instr->kind].operands[0] == AD_OPERAND_ARRAY;
    const bool is_constant_lookup = instr->kind == AD_GET && !ad_is_ordered(s->ir, instr);
    uint32_t *const floors[] = {follows_stores ? &earliest->store : NULL,
                                ad_instr_has(instr, AD_REDUCES) ? &earliest->reduction : NULL,
                                is_ordered && !is_constant_lookup ? &earliest->ordered : NULL};
    uint32_t phase = ad_has_effect(instr) ? earliest->effect : 0;
    for (size_t f = 0; f < AD_LENGTH(floors); f++)
        phase = AD_MAX(phase, floors[f] ? *floors[f] : 0);
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        if (s->segment[instr->args[k]] == s->segment[i])
            phase = AD_MAX(phase, s->phase[instr->args[k]]);
    if (is_compiled(phase) != can_be_compiled(s, i))
        phase++;
    s->phase[i] = phase;
    for (size_t f = 0; f < AD_LENGTH(floors); f++)
        if (floors[f])
            *floors[f] = phase;
    if (instr->kind == AD_GUARD)
        earliest->effect = phase;
}

/* Whether nothing may move across the instruction: it is a bracket of a region, or part of a call.
 */
static bool is_barrier(const ad_instr *instr)
{
    return ad_instr_has(instr, AD_ORDERED | AD_PART_OF_CALL) &&
           !ad_instr_has(instr, AD_IS_ARRAY | AD_WRITES_ARRAY) && instr->kind != AD_STATUS;
}

/* The position after the nest that opens here, and after its results. */
static ad_ref past_nest(const sorting *s, ad_ref opener)
{
    ad_ref i = s->facts[opener].end + 1;
    while (i < s->ir->code.count && s->ir->code.items[i].kind == AD_RESULT)
        i++;
    return i;
}

/* Gives each instruction its segment and its phase. Segment 0 is for what all items share. `cuts`
 * has the segments that the code would have if it had no regions. */
static void assign_segments(const sorting *s, const uint32_t *cuts)
{
    phase_floors earliest = {0};
    uint32_t segment = 0;
    for (ad_ref i = 1, nest_end = 0, last = 0; i < s->ir->code.count; i++) {
        const ad_instr *instr = &s->ir->code.items[i];
        if (s->facts[i].is_uniform)
            continue;
        const bool is_in_nest = i < nest_end;
        if (!is_in_nest && (!last || cuts[i] != cuts[last] || is_barrier(instr) ||
                            is_barrier(&s->ir->code.items[last]))) {
            segment++;
            earliest = (phase_floors){0};
        }
        last = i;
        s->segment[i] = segment;
        if (s->facts[i].is_nest)
            nest_end = past_nest(s, i);
        if (i < nest_end)
            s->phase[i] = 1;
        else
            assign_phase(s, i, &earliest);
    }
}

/* Cuts code with the brackets blanked out, since ad_ir_cut would keep each region whole. */
static ad_status cut(const ad_ir *ir, const ad_lane_facts *facts, uint32_t *cuts)
{
    const ad_ref length = (ad_ref)ir->code.count;
    AD_SCOPED ad_instr *code = ad_array_new(length, sizeof *code);
    AD_SCOPED bool *ignored = ad_array_new(length, sizeof *ignored);
    if (!code || !ignored)
        return ad_fail_memory();
    for (ad_ref i = 0, nest_end = 0; i < length; i++) {
        nest_end = facts[i].is_nest ? facts[i].end : nest_end;
        ignored[i] = facts[i].is_scalar || i <= nest_end || is_barrier(&ir->code.items[i]);
        code[i] = ignored[i] ? (ad_instr){0} : ir->code.items[i];
    }
    ad_ir flat = *ir;
    flat.code.items = code;
    uint32_t count = 0;
    return ad_ir_cut(&flat, 0, length, ignored, AD_CPU_KERNEL_COST, cuts, &count);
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
    AD_SCOPED ad_lane_facts *facts = ad_cpu_analyse_lanes(ir);
    AD_SCOPED uint32_t *cuts = ad_array_new(length, sizeof *cuts);
    AD_SCOPED uint32_t *segment = ad_array_new(length, sizeof *segment);
    AD_SCOPED uint32_t *phase = ad_array_new(length, sizeof *phase);
    AD_SCOPED ad_ref *order = ad_array_new(length, sizeof *order);
    AD_SCOPED ad_ref *names = ad_array_new(length, sizeof *names);
    uint32_t *kernels = ad_array_new(length, sizeof *kernels);
    *kernel_of = kernels;
    if (!facts || !cuts || !segment || !phase || !order || !names || !kernels)
        return ad_fail_memory();
    AD_TRY(cut(ir, facts, cuts));
    sorting s = {.ir = ir, .math = math, .facts = facts, .segment = segment, .phase = phase};
    assign_segments(&s, cuts);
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
    free(kernels->prefetched.items);
    free(kernels->binary.data);
    if (kernels->library)
        dlclose(kernels->library);
}
