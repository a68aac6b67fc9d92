#include "view/adtape.h"

#include "harness/floor.h"

#include <omp.h>
#include <stdlib.h>

static const view_form *form_of(const bench_job *job)
{
    return (const view_form *)job->tool;
}

bool view_open(const view_state *state, ad_view_spec spec, const bench_array *array, ad_view **view)
{
    spec.space = state->problem->space;
    if (!bench_ok(ad_view_new(&spec, view)))
        return false;
    if (!array)
        return true;
    if (spec.type == AD_FLOAT64)
        return bench_ok(ad_view_write(*view, array->data, bench_bytes(array)));
    int32_t *integers = view_integers(array);
    const ad_status status = ad_view_write(*view, integers, bench_length(array) * sizeof *integers);
    free(integers);
    return bench_ok(status);
}

bool view_open_alike(view_state *state, ad_view_spec spec, int scratch_count)
{
    for (int k = 0; k < BENCH_INPUTS; k++) {
        const bench_array *input = &state->problem->inputs[k];
        if (bench_length(input) > 0 && !view_open(state, spec, input, &state->inputs[k]))
            return false;
    }
    for (int k = 0; k < scratch_count; k++) {
        if (!view_open(state, spec, NULL, &state->scratch[k]))
            return false;
    }
    return true;
}

bool view_open_table(view_state *state, int table)
{
    const bench_array *array = &state->problem->tables[table];
    ad_view_spec spec = array->rows == 1 ? (ad_view_spec){AD_SHAPE(array->columns)}
                                         : (ad_view_spec){AD_SHAPE(array->rows, array->columns)};
    spec.type = table < VIEW_INTEGER_TABLES ? AD_INT32 : AD_FLOAT64;
    return view_open(state, spec, array, &state->tables[table]);
}

bool view_form_open(bench_job *job)
{
    view_state *state = job->state;
    state->problem = job->problem;
    if (!job->tool->value_only && !(state->tape = ad_tape_new()))
        return bench_ok(AD_ERROR_MEMORY);
    return form_of(job)->open(state);
}

bool view_form_run(bench_job *job)
{
    view_state *state = job->state;
    const int threads = omp_get_max_threads();
    omp_set_num_threads(job->threads);
    ad_real value = {0};
    if (state->tape)
        ad_tape_begin(state->tape);
    ad_status status = form_of(job)->compute(state, &value);
    if (state->tape && (status = ad_tape_end(state->tape)) == AD_OK)
        status = ad_grad(state->tape, value, NULL, 0, NULL);
    omp_set_num_threads(threads);
    *job->problem->outputs[0].data = ad_value(value);
    return bench_ok(status);
}

bool view_form_read(bench_job *job)
{
    const view_state *state = job->state;
    for (int k = 0; k < BENCH_INPUTS && state->tape; k++) {
        const bench_array *gradient = &job->problem->outputs[1 + k];
        if (state->inputs[k] && !bench_ok(ad_view_read_adjoint(state->inputs[k], gradient->data,
                                                               bench_bytes(gradient))))
            return false;
    }
    return true;
}

void view_form_describe(const bench_job *job, double seconds, json_t *row)
{
    const view_state *state = job->state;
    const bench_problem *problem = job->problem;
    if (problem->space != AD_CUDA || !form_of(job)->operations)
        return;
    floor_describe(problem, form_of(job)->operations(problem->size), row);
    bench_job again = *job;
    bool done = true;
    for (int pass = 0; pass < 2; pass++) {
        const double start = bench_now();
        for (int k = 0; k < BENCH_INPUTS && state->inputs[k]; k++)
            done = done && bench_ok(ad_view_write(state->inputs[k], problem->inputs[k].data,
                                                  bench_bytes(&problem->inputs[k])));
        done = done && view_form_run(&again) && view_form_read(&again);
        seconds = bench_now() - start;
    }
    json_object_set_new(row, done ? "host_seconds" : "error",
                        done ? json_real(seconds) : json_string(bench_failure()));
}

/* The tape goes first, so that it saves no values from the views as they are freed. */
void view_form_close(bench_job *job)
{
    const view_state *state = job->state;
    ad_tape_free(state->tape);
    for (int k = 0; k < BENCH_INPUTS; k++)
        ad_view_free(state->inputs[k]);
    for (int k = 0; k < BENCH_TABLES; k++)
        ad_view_free(state->tables[k]);
    for (int k = 0; k < VIEW_MAX_SCRATCH; k++)
        ad_view_free(state->scratch[k]);
}
