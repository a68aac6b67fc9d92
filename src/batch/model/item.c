/* Calls the function of a model (model.h) for one item, on the scalar tape: either to record a path
 * that will be replayed, or to compute the results and adjoints of an item that no program
 * serves. */
#include "base/fpu.h"
#include "batch/model/host_rows.h"
#include "batch/model/model.h"
#include "ir/from_tape/freeze.h"
#include "ir/integers.h"
#include "ops/draw_key.h"
#include "tape/reader.h"

#include <math.h>
#include <string.h>

/* Records the function at model->inputs. It sets the thread's draw key to that of the item, and
 * leaves it so for the sweep. The caller restores it. *flag is as for ad_model_record. */
static ad_status record(ad_model *model, const ad_binding *binding, int64_t item,
                        ad_item_status *flag)
{
    const size_t n = model->starts[model->argument_count];
    const size_t m = model->starts[model->port_count] - n;
    ad_real *ports[AD_MAX_MODEL_PORTS];
    for (size_t p = 0; p < model->port_count; p++)
        ports[p] = model->reals + model->starts[p];
    if (!model->tape)
        model->tape = ad_tape_new();
    if (!model->tape)
        return AD_ERROR_MEMORY;
    ad_thread_draw_key = (ad_draw_key){
        .seed = binding->seed, .item = binding->first_item + item, .model_tape = model->tape};
    AD_TRY(ad_tape_begin(model->tape));
    memset(model->reals + n, 0, m * sizeof *model->reals);
    if (ad_inputs(model->reals, model->inputs, n) == AD_OK) {
        AD_RESUME_TRAPS;
        model->function((const ad_real *const *)ports, ports + model->argument_count, model->user);
    }
    const ad_status status = ad_tape_end(model->tape);
    if (model->tape->recording) {
        /* The function left a recording of its own open, so ours could not end. Freeing ours takes
         * it off the thread's stack of recordings. */
        ad_tape_free(model->tape);
        model->tape = NULL;
    }
    *flag = status != AD_OK && model->tape ? model->tape->item_status : AD_ITEM_OK;
    if (status != AD_OK)
        return *flag != AD_ITEM_OK ? AD_OK : status;
    /* Refuses a result that belongs to another recording. */
    for (size_t j = 0; j < m; j++)
        if (model->reals[n + j].id_)
            AD_TRY(ad_tape_locate(model->tape, model->reals[n + j], "result", j, &(uint64_t){0}));
    return AD_OK;
}

static bool has_draws(const ad_tape *tape)
{
    for (uint64_t node = 0; node < ad_tape_length(tape); node++)
        if (ad_code_is_draw(ad_tape_entry(tape, node).code))
            return true;
    return false;
}

ad_status ad_model_record(ad_model *model, const ad_binding *binding, int64_t item,
                          ad_item_status *flag)
{
    for (size_t a = 0; a < model->argument_count; a++) {
        const ad_view row = ad_item_row(&binding->views[a], item);
        AD_SCOPED_VIEW host = {0};
        AD_TRY(ad_host_copy_open(&row, &host));
        ad_row_read(&host, model->inputs + model->starts[a]);
    }
    AD_SCOPED_DRAW_KEY;
    AD_TRY(record(model, binding, item, flag));
    return *flag == AD_ITEM_OK && binding->uncounted && has_draws(model->tape) ? ad_fail_uncounted()
                                                                               : AD_OK;
}

ad_status ad_model_compile(const ad_model *model, ad_program **program)
{
    ad_span spans[AD_MAX_MODEL_PORTS];
    for (size_t p = 0; p < model->port_count; p++)
        spans[p] = (ad_span){model->reals + model->starts[p], model->widths[p]};
    return ad_compile_path(model->tape, spans, model->argument_count, spans + model->argument_count,
                           model->port_count - model->argument_count, program);
}

/* The views of a binding as ad_host_copy_open gives them, at the same indices. */
typedef struct host_copies {
    ad_view views[AD_MAX_BATCH_PORTS];
} host_copies;

static void drop_host_copies(host_copies *host)
{
    for (size_t v = 0; v < AD_LENGTH(host->views); v++)
        ad_view_drop(&host->views[v]);
}

/* Fills model->inputs from the views of one rank: 1 for those that all items share, and 2 for this
 * item's rows. */
static void read_inputs(ad_model *model, const host_copies *host, int rank, int64_t item)
{
    for (size_t p = 0; p < model->port_count; p++) {
        const ad_view *view = &host->views[ad_model_input(model, p)];
        if (view->spec.rank == rank) {
            const ad_view row = ad_item_row(view, item);
            ad_row_read(&row, model->inputs + model->starts[p]);
        }
    }
}

/* Writes model->outputs to the item's rows, or to the model's row of sums if they are summed.
 * Returns whether all are finite in the type in which they are stored. */
static bool write_outputs(ad_model *model, const ad_binding *binding, const host_copies *host,
                          int64_t item)
{
    bool finite = true;
    double *sums = model->sums;
    for (size_t p = 0; p < model->port_count; p++) {
        const size_t v = ad_model_output(model, p);
        if (!binding->views[v].buffer)
            continue;
        const ad_view_spec *spec = &binding->views[v].spec;
        const bool narrowed = spec->rank == 2 && spec->type == AD_FLOAT32;
        for (size_t c = model->starts[p]; c < model->starts[p + 1]; c++)
            finite &= isfinite(narrowed ? (float)model->outputs[c] : model->outputs[c]) != 0;
        if (spec->rank == 1) {
            memcpy(sums, model->outputs + model->starts[p], model->widths[p] * sizeof *sums);
            sums += model->widths[p];
        } else {
            const ad_view row = ad_item_row(&host->views[v], item);
            ad_row_write(&row, model->outputs + model->starts[p]);
        }
    }
    return finite;
}

static ad_status check_integers(const ad_model *model, const ad_binding *binding)
{
    for (size_t a = 0; a < model->argument_count; a++)
        for (size_t c = model->starts[a];
             binding->views[a].spec.type == AD_INT64 && c < model->starts[a + 1]; c++)
            if (fabs(model->inputs[c]) >= AD_EXACT_INTEGER_LIMIT)
                return ad_fail_inexact_integer();
    return AD_OK;
}

/* Computes model->outputs from model->inputs. They are NaN for an item that is flagged. */
static ad_status evaluate(ad_model *model, const ad_binding *binding, int64_t item,
                          bool differentiate, ad_item_status *flag)
{
    const size_t n = model->starts[model->argument_count];
    const size_t m = model->starts[model->port_count] - n;
    AD_SCOPED_DRAW_KEY;
    AD_TRY(record(model, binding, item, flag));
    if (*flag != AD_ITEM_OK) {
        for (size_t c = 0; c < n + m; c++)
            model->outputs[c] = NAN;
        return AD_OK;
    }
    for (size_t c = n; c < n + m; c++)
        model->outputs[c] = model->reals[c].value_;
    return differentiate ? ad_vjp(model->tape, model->reals + n, model->inputs + n, m, model->reals,
                                  n, 1, model->outputs)
                         : AD_OK;
}

/* Whether any of the ports from `begin` up to `end` has an adjoint. */
static bool any_adjoint(const ad_model *model, const ad_binding *binding, size_t begin, size_t end)
{
    while (begin < end && !binding->views[model->port_count + begin].buffer)
        begin++;
    return begin < end;
}

static ad_status run_items(ad_model *model, const ad_binding *binding, const host_copies *host,
                           const int64_t *items, int64_t count, double *row,
                           ad_batch_report *report)
{
    const ad_view *statuses = &host->views[2 * model->port_count];
    const bool active = any_adjoint(model, binding, 0, model->argument_count);
    const bool seeded = any_adjoint(model, binding, model->argument_count, model->port_count);
    /* Without seeds, the sum of all results is differentiated. With them, a result that has none
     * gets 0. */
    for (size_t c = model->starts[model->argument_count]; c < model->starts[model->port_count]; c++)
        model->inputs[c] = seeded ? 0 : 1;
    /* The row of a single item: its M2 are 0, and its count is 1. */
    memset(model->sums, 0, 2 * (size_t)binding->sums.columns * sizeof *model->sums);
    model->sums[2 * (size_t)binding->sums.columns] = 1;
    read_inputs(model, host, 1, 0);
    for (int64_t i = 0; i < count; i++) {
        read_inputs(model, host, 2, items[i]);
        AD_TRY(check_integers(model, binding));
        ad_item_status status = AD_ITEM_OK;
        AD_TRY(evaluate(model, binding, items[i], active, &status));
        const bool finite = write_outputs(model, binding, host, items[i]);
        if (status == AD_ITEM_OK) {
            ad_sums_join(&binding->sums, row, model->sums);
            status = finite ? AD_ITEM_OK : AD_ITEM_NONFINITE;
            report->nonfinite += !finite;
        } else {
            model->failed_checks |= UINT64_C(1) << status;
            report->diverged++;
        }
        if (statuses->buffer)
            ((int32_t *)ad_view_address(statuses))[items[i] * statuses->spec.strides[0]] =
                (int32_t)status;
        report->scalar_items++;
    }
    return AD_OK;
}

ad_status ad_model_run_scalar(ad_model *model, const ad_binding *binding, const int64_t *items,
                              int64_t count, double *row, ad_batch_report *report)
{
    const ad_view *views = binding->views;
    const size_t status = ad_status_port(binding->argument_count, binding->result_count);
    __attribute__((cleanup(drop_host_copies))) host_copies host = {0};
    for (size_t p = 0; p < model->port_count; p++) {
        const size_t in = ad_model_input(model, p), out = ad_model_output(model, p);
        AD_TRY(ad_host_copy_open(&views[in], &host.views[in]));
        if (views[out].spec.rank == 2)
            AD_TRY(ad_host_copy_open(&views[out], &host.views[out]));
    }
    AD_TRY(ad_host_copy_open(&views[status], &host.views[status]));
    AD_TRY(run_items(model, binding, &host, items, count, row, report));
    for (size_t p = 0; p < model->port_count; p++) {
        const size_t out = ad_model_output(model, p);
        if (views[out].spec.rank == 2)
            AD_TRY(ad_host_copy_write_back(&views[out], &host.views[out]));
    }
    return ad_host_copy_write_back(&views[status], &host.views[status]);
}
