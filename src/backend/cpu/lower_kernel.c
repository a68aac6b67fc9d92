/* From a kernel's instructions to its lines. Values that come from outside are read where they
 * are first used, and those that are needed outside are written to slots. */
#include "backend/cpu/lowering.h"

static uint16_t add_line(ad_lowering *l, ad_cpu_kernel *kernel, ad_line line)
{
    l->failed |= !ad_vector_push(&l->plan->kernels.lines, line);
    return (uint16_t)++kernel->lines;
}

static void add_offset(ad_lowering *l, uint32_t location)
{
    l->failed |= !ad_vector_push(&l->plan->kernels.offsets, location);
}

static uint16_t line_of(ad_lowering *l, ad_cpu_kernel *kernel, ad_ref ref)
{
    if (ref && l->line_end[ref] <= kernel->first_line) {
        add_offset(l, ad_lowering_use(l, l->locations[ref]));
        add_line(l, kernel, (ad_line){.kind = l->uniform[ref] ? AD_LINE_SCALAR : AD_LINE_READ});
        l->line_end[ref] = kernel->first_line + kernel->lines;
    }
    return ref ? (uint16_t)(l->line_end[ref] - kernel->first_line) : 0;
}

static void lower_member(ad_lowering *l, ad_cpu_kernel *kernel, ad_ref i)
{
    const ad_instr *instr = &l->code[i];
    ad_line line = {.kind = instr->kind == AD_LOAD ? AD_LINE_LOAD : AD_LINE_STORE};
    if (instr->kind == AD_APPLY) {
        line.kind = l->plan->handlers->math[instr->op] ? AD_LINE_CALL : AD_LINE_APPLY;
        line.op = instr->op;
    } else {
        l->failed |= !ad_vector_push(&l->plan->kernels.rows, i);
        kernel->rows++;
    }
    for (int k = 0; k < 3; k++)
        line.args[k] = line_of(l, kernel, instr->args[k]);
    const uint16_t number = add_line(l, kernel, line);
    l->line_end[i] = kernel->first_line + number;
    if (l->live_out[i]) {
        add_offset(l, l->locations[i] = ad_lowering_new_value(l));
        add_line(l, kernel, (ad_line){.kind = AD_LINE_WRITE, .args = {number}});
        kernel->writes_slots = true;
        l->clock++;
    }
}

ad_ref ad_lower_kernel(ad_lowering *l, ad_ref first)
{
    ad_cpu_kernels *kernels = &l->plan->kernels;
    ad_cpu_kernel kernel = {.first_line = kernels->lines.count,
                            .first_offset = kernels->offsets.count,
                            .first_row = kernels->rows.count};
    ad_ref i = first;
    for (; i < l->plan->ir.code.count && l->kernel_of[i] == l->kernel_of[first]; i++)
        lower_member(l, &kernel, i);
    ad_lowering_add_step(l, (ad_step){.handler = AD_ARITHMETIC_HANDLERS + AD_DO_KERNEL,
                                      .instr = (ad_ref)kernels->list.count});
    l->failed |= !ad_vector_push(&kernels->list, kernel);
    return i - 1;
}
