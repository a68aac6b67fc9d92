/* Lowers a kernel to one step, and lists what it exchanges with the interpreter's steps. A value
 * that is computed before the kernel is *live-in*, and is read from its scalar or slot. A value
 * that is used after it is *live-out*, and is written to a slot. All others need no memory:
 *
 *     v3 = gather port1[0], v2
 *     v4 = load port0[0]      \
 *     v5 = mul v4, v3          > kernel     values: v3 (live-in), v6 (live-out)
 *     v6 = add v5, v4         /             accesses: v4
 *     reduce add port2[0], v6 */
#include "backend/cpu/lowering.h"

static void add_value(ad_lowering *l, ad_cpu_kernel *kernel, ad_ref ref)
{
    l->failed |= !ad_vector_push(&l->plan->kernels.values, ref);
    l->failed |= !ad_vector_push(&l->plan->kernels.offsets, l->locations[ref]);
    kernel->value_count++;
}

static void add_access(ad_lowering *l, ad_cpu_kernel *kernel, ad_ref ref)
{
    l->failed |= !ad_vector_push(&l->plan->kernels.accesses, ref);
    kernel->access_count++;
}

/* The kernel reads a live-in value once, at its first use. Its slot is free from then on. */
static void add_if_live_in(ad_lowering *l, ad_cpu_kernel *kernel, ad_ref ref)
{
    if (!ref || ref >= kernel->begin || l->last_reader[ref] == kernel->begin)
        return;
    l->last_reader[ref] = kernel->begin;
    if (ad_instr_has(&l->code[ref], AD_IS_ARRAY)) {
        add_access(l, kernel, ref);
        /* Staged columns have a second access, by which the kernel fetches the next tile's. */
        if (l->code[ref].kind == AD_COLUMNS && l->facts[ref].is_local)
            add_access(l, kernel, ref);
        else
            add_if_live_in(l, kernel, l->code[ref].args[AD_ROW]);
    } else {
        ad_lowering_use(l, l->locations[ref]);
        add_value(l, kernel, ref);
    }
}

static void lower_member(ad_lowering *l, ad_cpu_kernel *kernel, ad_ref i)
{
    const ad_instr *instr = &l->code[i];
    if (ad_has_port(instr) || ad_instr_has(instr, AD_IS_ARRAY) || instr->kind == AD_DRAW ||
        instr->kind == AD_INDEX)
        add_access(l, kernel, i);
    for (int k = 0; k < AD_MAX_OPERANDS; k++)
        add_if_live_in(l, kernel, instr->args[k]);
    if (l->last_uses[i] >= kernel->end) {
        l->locations[i] = ad_lowering_new_value(l);
        add_value(l, kernel, i);
        kernel->fills_blocks = !kernel->is_nest;
        /* Time passes, so that this slot is not one that a later instruction has yet to read. */
        l->clock++;
    }
}

ad_ref ad_lower_kernel(ad_lowering *l, ad_ref begin)
{
    ad_cpu_kernels *kernels = &l->plan->kernels;
    ad_cpu_kernel kernel = {.begin = begin,
                            .end = begin,
                            .first_value = kernels->values.count,
                            .first_access = kernels->accesses.count,
                            .is_nest = l->facts[begin].is_nest,
                            .vectors = 1};
    while (kernel.end < l->plan->ir.code.count && l->kernel_of[kernel.end] == l->kernel_of[begin])
        kernel.end++;
    for (int k = 0; k < 2 && kernel.is_nest; k++)
        kernel.bounds[k] = l->locations[l->code[begin].args[k]];
    for (ad_ref i = begin; i < kernel.end; i++)
        lower_member(l, &kernel, i);
    ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + AD_DO_KERNEL,
                                      .instr = (ad_ref)kernels->list.count});
    l->failed |= !ad_vector_push(&kernels->list, kernel);
    kernels->statement_count += kernel.end - begin + kernel.value_count;
    kernels->most_accesses = AD_MAX(kernels->most_accesses, kernel.access_count);
    return kernel.end;
}
