/* A program's life cycle and its signature. */
#include "program/program.h"

ad_status ad_program_new(ad_ir *function, size_t argument_count, const ad_labels *labels,
                         ad_program **result)
{
    /* The plans follow the program in its allocation. It reaches them through a pointer, so that
     * they can change while it is const. */
    ad_program *program = calloc(1, sizeof *program + sizeof *program->plans);
    if (!program)
        return ad_fail_memory();
    program->plans = (ad_plans *)(program + 1);
    program->argument_count = argument_count;
    program->result_count = function->ports.count - argument_count;
    for (size_t i = 1; i <= labels->list.count; i++) {
        const ad_status status =
            ad_labels_add(&program->labels, ad_labels_text(labels, i), &(uint32_t){0});
        if (status != AD_OK) {
            ad_program_free(program);
            return status;
        }
    }
    ad_ir_move(function, &program->function);
    *result = program;
    return AD_OK;
}

ad_status ad_program_describe(const ad_program *program, ad_program_signature *signature)
{
    if (!program || !signature)
        return ad_fail_null("the program and the signature");
    *signature = (ad_program_signature){.argument_count = program->argument_count,
                                        .result_count = program->result_count};
    const ad_port *ports = program->function.ports.items;
    for (size_t a = 0; a < signature->argument_count; a++)
        signature->argument_widths[a] = ports[a].width;
    for (size_t r = 0; r < signature->result_count; r++)
        signature->result_widths[r] = ports[signature->argument_count + r].width;
    return AD_OK;
}

ad_program *ad_program_retain(const ad_program *program)
{
    ad_program *held = (ad_program *)program;
    atomic_fetch_add(&held->extra_references, 1);
    return held;
}

void ad_program_free(ad_program *program)
{
    if (!program || atomic_fetch_sub(&program->extra_references, 1) > 0)
        return;
    ad_plans_free(program->plans);
    ad_program_free(program->origin.source);
    ad_ir_free(&program->function);
    ad_labels_clear(&program->labels);
    free(program);
}
