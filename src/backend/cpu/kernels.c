/* Code is cut into stretches, and each is sorted into phases. Even phases are interpreted, and
 * each odd one is a kernel. So most stretches are some loads, one kernel, and some stores. */
#include "backend/cpu/kernels.h"
#include "ir/passes/passes.h"
#include "ir/verify.h"

#include <dlfcn.h>

typedef struct sorting {
    const ad_ir *ir;
    ad_vector_math *const *math;
    const bool *uniform;
    const uint32_t *segment;
    uint32_t *phase;
} sorting;

static bool can_join(const sorting *s, ad_ref i)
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
        return !s->uniform[i] && !ad_is_exact(instr) &&
               (in_vectors_h[instr->op] || s->math[instr->op]);
    if (instr->kind != AD_LOAD && instr->kind != AD_STORE)
        return false;
    const ad_port *port = &s->ir->ports.items[instr->port];
    return port->order == AD_ORDER_ITEMS && port->type == AD_FLOAT64 &&
           (port->width <= AD_FEW_COLUMNS || instr->kind == AD_STORE);
}

/* Stores keep their order, and follow the loads that they may overwrite. Reductions keep theirs.
 * No effect passes the guard. */
static void assign_phases(const sorting *s)
{
    uint32_t stores = 0, reductions = 0, guard = 0;
    for (ad_ref i = 1; i < s->ir->code.count; i++) {
        const ad_instr *instr = &s->ir->code.items[i];
        if (s->segment[i] != s->segment[i - 1])
            stores = reductions = guard = 0;
        const bool writes = ad_instr_has(instr, AD_WRITES_PORT);
        const bool reads_written = (instr->kind == AD_LOAD || instr->kind == AD_GATHER) &&
                                   s->ir->ports.items[instr->port].rewritten;
        uint32_t phase = writes ? stores : ad_instr_has(instr, AD_REDUCES) ? reductions : 0;
        if (ad_has_effect(instr))
            phase = AD_MAX(phase, guard);
        for (int k = 0; k < 3; k++)
            if (s->segment[instr->args[k]] == s->segment[i])
                phase = AD_MAX(phase, s->phase[instr->args[k]]);
        s->phase[i] = phase += phase % 2 != can_join(s, i);
        if (writes || reads_written)
            stores = AD_MAX(stores, phase);
        if (ad_instr_has(instr, AD_REDUCES))
            reductions = phase;
        if (instr->kind == AD_GUARD)
            guard = phase;
    }
}

static uint64_t rank_of(const sorting *s, ad_ref i)
{
    return (uint64_t)s->segment[i] << 32 | s->phase[i];
}

static int by_phase(const void *a, const void *b, void *s)
{
    const ad_ref i = *(const ad_ref *)a, j = *(const ad_ref *)b;
    const uint64_t x = rank_of(s, i), y = rank_of(s, j);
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
    uint32_t *kernels = *kernel_of = ad_array_new(length, sizeof *kernels), count = 0;
    if (!uniform || !segment || !phase || !order || !names || !kernels)
        return ad_fail_memory();
    AD_TRY(ad_ir_cut(ir, 0, length, uniform, AD_CPU_KERNEL_COST, segment, &count));
    sorting s = {ir, math, uniform, segment, phase};
    assign_phases(&s);
    for (ad_ref i = 0; i < length; i++)
        order[i] = i;
    qsort_r(order, length, sizeof *order, by_phase, &s);

    AD_SCOPED_IR sorted = {0};
    AD_TRY(ad_ir_copy_declarations(ir, &sorted));
    for (ad_ref i = 0; i < length; i++) {
        count += i && rank_of(&s, order[i]) != rank_of(&s, order[i - 1]);
        kernels[i] = phase[order[i]] % 2 ? count : 0;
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
