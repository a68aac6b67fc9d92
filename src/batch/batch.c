/* The public calls of adtape/batch.h. */
#include "batch/batch.h"

#include "base/fpu.h"
#include "batch/launch.h"
#include "batch/node.h"
#include "batch/parts.h"
#include "batch/sum_tree.h"
#include "tape/tape.h"

#include <adtape/detail/extension.h>
#include <inttypes.h>
#include <stdio.h>

/* The context of a batch's parts. */
typedef struct replays {
    const ad_program *program;
    uint64_t failed_checks; /* as ad_replay gives them */
} replays;

static ad_status replay_part(void *context, const ad_binding *part, double *row,
                             ad_batch_report *report)
{
    replays *r = context;
    AD_TRY(ad_replay(r->program, part, row, report, &r->failed_checks));
    if (part->summary)
        part->summary->head.failed_checks = r->failed_checks;
    return AD_OK;
}

ad_status ad_fail_diverged(const ad_batch_report *report, uint64_t failed_checks)
{
    if (!failed_checks)
        return ad_fail(AD_ERROR_DIVERGED,
                       "%" PRId64 " of %" PRId64 " items left the recorded path, so their rows are "
                       "NaN and no sum counts them; use ad_select or ad_if instead of the branch, "
                       "or run the function as an ad_model",
                       report->diverged, report->items);
    char who[AD_MESSAGE_SIZE];
    snprintf(who, sizeof who,
             "%" PRId64 " of %" PRId64 " items have NaN rows and are in no sum: an item",
             report->diverged, report->items);
    return ad_fail_check((ad_item_status)__builtin_ctzll(failed_checks), who);
}

ad_status ad_summary_fail_diverged_(const ad_summary *summary)
{
    const ad_summary_head *head = &summary->head;
    return head->report.diverged ? ad_fail_diverged(&head->report, head->failed_checks) : AD_OK;
}

ad_status ad_batch_run(const ad_program *program, const ad_binding *binding,
                       ad_batch_report *report)
{
    AD_HOLD_TRAPS;
    AD_TRY(ad_binding_will_write(binding));
    replays r = {.program = program};
    if (binding->summary || binding->progress || binding->first_item || binding->offload)
        AD_TRY(ad_parts_run(&(ad_part_runner){.run = replay_part, .context = &r}, binding, report));
    else
        AD_TRY(ad_replay(program, binding, NULL, report, &r.failed_checks));
    return report->diverged ? ad_fail_diverged(report, r.failed_checks) : AD_OK;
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
