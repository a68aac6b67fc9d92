/* The public calls of adtape/model.h: making and freeing a model, and starting its batches. */
#include "batch/model/model.h"

#include "base/fpu.h"
#include "batch/batch.h"
#include "batch/node.h"
#include "batch/parts.h"
#include "tape/tape.h"

/* The default of the option `max_paths`, which adtape/model.h documents. */
enum {
    DEFAULT_MAX_PATHS = 64
};

/* Appends the arguments or the results to the model's ports. `what` names them in messages. */
static ad_status add_ports(ad_model *model, const char *what, const size_t *widths, size_t count)
{
    if (count > AD_MAX_ARGUMENTS)
        return ad_fail(AD_ERROR_LIMIT,
                       "%zu %ss are more than the limit of %d; put several values into one", count,
                       what, AD_MAX_ARGUMENTS);
    if (count && !widths)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_model_new: the %s widths must not be NULL", what);
    size_t columns = 0;
    for (size_t i = 0; i < count; i++) {
        if (widths[i] > AD_MAX_COLUMNS - columns)
            return ad_fail(AD_ERROR_LIMIT, "the %ss hold more than the limit of %d values", what,
                           AD_MAX_COLUMNS);
        columns += widths[i];
        const size_t port = model->port_count++;
        model->widths[port] = widths[i];
        model->starts[port + 1] = model->starts[port] + widths[i];
    }
    return AD_OK;
}

static ad_status set_options(ad_model *model, const ad_model_options *options)
{
    if (options->max_paths < 0)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "max_paths is %d; ask for 1 or more, or 0 for the default",
                       options->max_paths);
    model->max_paths = options->max_paths ? options->max_paths : DEFAULT_MAX_PATHS;
    model->paths.capacity = (size_t)model->max_paths;
    return AD_OK;
}

ad_status ad_model_new(ad_model_function function, void *user, const size_t *argument_widths,
                       size_t argument_count, const size_t *result_widths, size_t result_count,
                       const ad_model_options *options, ad_model **result)
{
    if (result)
        *result = NULL;
    if (!function || !result)
        return ad_fail_null(function ? "model" : "function");
    ad_model shape = {.function = function, .user = user, .argument_count = argument_count};
    AD_TRY(set_options(&shape, options ? options : &(ad_model_options){0}));
    AD_TRY(add_ports(&shape, "argument", argument_widths, argument_count));
    AD_TRY(add_ports(&shape, "result", result_widths, result_count));

    /* The doubles are `inputs` and `outputs`, and a row of up to 2 * columns + 1 for `sums`. */
    const size_t columns = shape.starts[shape.port_count];
    ad_model *model =
        malloc(sizeof *model + columns * sizeof(ad_real) + (4 * columns + 1) * sizeof(double));
    if (!model)
        return ad_fail_memory();
    *model = shape;
    model->reals = (ad_real *)(model + 1);
    model->inputs = (double *)(model->reals + columns);
    model->outputs = model->inputs + columns;
    model->sums = model->outputs + columns;
    *result = model;
    return AD_OK;
}

void ad_model_free(ad_model *model)
{
    if (!model)
        return;
    ad_paths_free(&model->paths);
    ad_tape_free(model->tape);
    free(model);
}

static ad_status run(ad_model *model, const ad_batch_call *call)
{
    AD_HOLD_TRAPS;
    ad_batch_report ignored, *report = ad_batch_begin(call->options, &ignored);
    if (!model)
        return ad_fail(AD_ERROR_ARGUMENT, "the model is NULL; make one with ad_model_new");
    ad_binding binding;
    AD_TRY(ad_binding_from_call(call, model->widths, model->argument_count,
                                model->port_count - model->argument_count, &binding));
    AD_TRY(ad_batch_detach(&binding));
    AD_TRY(ad_binding_will_write(&binding));
    if (atomic_exchange(&model->running, true))
        return ad_fail(AD_ERROR_STATE, "the model is already running, on another thread or "
                                       "around this call; give each its own model");
    model->failed_checks = 0;
    ad_status status = ad_parts_run(
        &(ad_part_runner){.run = ad_model_run_block, .context = model, .block = AD_MODEL_GRAIN},
        &binding, report);
    if (status == AD_OK && report->diverged)
        status = ad_fail_diverged(report, model->failed_checks);
    atomic_store(&model->running, false);
    return status;
}

static ad_status run_and_keep(ad_model *model, const ad_batch_call *call)
{
    const ad_tape *const caller = ad_tape_current();
    const ad_status status = run(model, call);
    /* If the function left a recording of its own open, the failure must not be kept on that. */
    return ad_tape_current() == caller ? ad_batch_keep_error(status) : status;
}

ad_status ad_model_eval(ad_model *model, ad_view *const *arguments, size_t argument_count,
                        ad_view *const *results, size_t result_count,
                        const ad_batch_options *options)
{
    return run_and_keep(model, &(ad_batch_call){.arguments = arguments,
                                                .results = results,
                                                .argument_count = argument_count,
                                                .result_count = result_count,
                                                .options = options,
                                                .differentiate = false});
}

ad_status ad_model_grad(ad_model *model, ad_view *const *arguments, size_t argument_count,
                        ad_view *const *results, size_t result_count,
                        const ad_batch_options *options)
{
    return run_and_keep(model, &(ad_batch_call){.arguments = arguments,
                                                .results = results,
                                                .argument_count = argument_count,
                                                .result_count = result_count,
                                                .options = options,
                                                .differentiate = true});
}
