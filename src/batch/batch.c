/* The public calls of adtape/batch.h. */
#include "batch/batch.h"

#include "base/fpu.h"
#include "batch/launch.h"
#include "batch/node.h"
#include "batch/parts.h"
#include "tape/tape.h"

#include <inttypes.h>

static ad_status replay_part(void *program, const ad_binding *part, double *row,
                             ad_batch_report *report)
{
    return ad_replay(program, part, row, report);
}

ad_status ad_batch_run(const ad_program *program, const ad_binding *binding,
                       ad_batch_report *report)
{
    AD_HOLD_TRAPS;
    AD_TRY(ad_binding_will_write(binding));
    if (binding->summary || binding->progress || binding->first_item || binding->offload)
        AD_TRY(ad_parts_run(&(ad_part_runner){.run = replay_part, .context = (void *)program},
                            binding, report));
    else
        AD_TRY(ad_replay(program, binding, NULL, report));
    if (report->diverged)
        return ad_fail(AD_ERROR_DIVERGED,
                       "%" PRId64 " of %" PRId64 " items left the recorded path, so their rows are "
                       "NaN and no sum counts them; use ad_select instead of the branch, or run "
                       "the function as an ad_model",
                       report->diverged, binding->items);
    return AD_OK;
}

static ad_status bind_program(const ad_program *program, const ad_batch_call *call,
                              ad_binding *binding)
{
    if (!program)
        return ad_fail(AD_ERROR_ARGUMENT, "the program is NULL; make one with ad_compile");
    size_t widths[2 * AD_MAX_ARGUMENTS];
    for (size_t p = 0; p < program->function.ports.count; p++)
        widths[p] = program->function.ports.items[p].width;
    return ad_binding_from_call(call, widths, program->argument_count, program->result_count,
                                binding);
}

static ad_status run(const ad_program *program, const ad_batch_call *call)
{
    ad_batch_report ignored, *report = ad_batch_begin(call->options, &ignored);
    ad_binding binding;
    AD_TRY(ad_tape_keep_error(bind_program(program, call, &binding)));
    if (ad_batch_is_node(&binding))
        return ad_tape_keep_error(ad_batch_record(program, &binding, report));
    AD_TRY(ad_tape_keep_error(ad_batch_detach(&binding)));
    return ad_batch_keep_error(ad_batch_run(program, &binding, report));
}

ad_status ad_batch_eval(const ad_program *program, ad_view *const *arguments, size_t argument_count,
                        ad_view *const *results, size_t result_count,
                        const ad_batch_options *options)
{
    return run(program, &(ad_batch_call){.arguments = arguments,
                                         .results = results,
                                         .argument_count = argument_count,
                                         .result_count = result_count,
                                         .options = options,
                                         .differentiate = false});
}

ad_status ad_batch_grad(const ad_program *program, ad_view *const *arguments, size_t argument_count,
                        ad_view *const *results, size_t result_count,
                        const ad_batch_options *options)
{
    return run(program, &(ad_batch_call){.arguments = arguments,
                                         .results = results,
                                         .argument_count = argument_count,
                                         .result_count = result_count,
                                         .options = options,
                                         .differentiate = true});
}
