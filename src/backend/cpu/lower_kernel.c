/* From a group's instructions to its lines. Values that come from outside are read where they
 * are first used, and those that are needed outside are written to slots. */
#include "backend/cpu/lowering.h"

static uint16_t add_line(ad_lowering *l, ad_cpu_kernel *group, ad_line line)
{
    l->failed |= !ad_vector_push(&l->plan->groups.lines, line);
    return (uint16_t)++group->lines;
}

static void add_offset(ad_lowering *l, uint32_t place)
{
    l->failed |= !ad_vector_push(&l->plan->groups.offsets, place);
}

static uint16_t line_of(ad_lowering *l, ad_cpu_kernel *group, ad_ref ref)
{
    if (ref && l->line_end[ref] <= group->first_line) {
        add_offset(l, ad_lowering_use(l, l->places[ref]));
        add_line(l, group, (ad_line){.kind = l->uniform[ref] ? AD_LINE_SCALAR : AD_LINE_READ});
        l->line_end[ref] = group->first_line + group->lines;
    }
    return ref ? (uint16_t)(l->line_end[ref] - group->first_line) : 0;
}

static void lower_member(ad_lowering *l, ad_cpu_kernel *group, ad_ref i)
{
    const ad_instr *instr = &l->code[i];
    ad_line line = {.kind = instr->kind == AD_LOAD ? AD_LINE_LOAD : AD_LINE_STORE};
    if (instr->kind == AD_APPLY) {
        line.kind = l->plan->kernels->math[instr->op] ? AD_LINE_CALL : AD_LINE_APPLY;
        line.op = instr->op;
    } else {
        l->failed |= !ad_vector_push(&l->plan->groups.rows, i);
        group->rows++;
    }
    for (int k = 0; k < 3; k++)
        line.args[k] = line_of(l, group, instr->args[k]);
    const uint16_t number = add_line(l, group, line);
    l->line_end[i] = group->first_line + number;
    if (l->escapes[i]) {
        add_offset(l, l->places[i] = ad_lowering_new_value(l));
        add_line(l, group, (ad_line){.kind = AD_LINE_WRITE, .args = {number}});
        group->writes_slots = true;
        l->clock++;
    }
}

ad_ref ad_lower_kernel(ad_lowering *l, ad_ref first)
{
    ad_cpu_kernels *groups = &l->plan->groups;
    ad_cpu_kernel group = {.first_line = groups->lines.count,
                           .first_offset = groups->offsets.count,
                           .first_row = groups->rows.count};
    ad_ref i = first;
    for (; i < l->plan->ir.code.count && l->kernel_of[i] == l->kernel_of[first]; i++)
        lower_member(l, &group, i);
    ad_lowering_add_step(l, (ad_step){.kernel = AD_ARITHMETIC_HANDLERS + AD_DO_KERNEL,
                                      .instr = (ad_ref)groups->list.count});
    l->failed |= !ad_vector_push(&groups->list, group);
    return i - 1;
}
