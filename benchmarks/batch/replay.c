#include "batch/replay.h"

#include "harness/floor.h"
#include "harness/problem.h"
#include "workloads/stepped.h"

#include <string.h>

static bool is_differentiated(const bench_problem *problem, int input)
{
    return bench_length(&problem->outputs[1 + input]) > 0;
}

static bool open_input(bench_job *job, int input, ad_view_spec spec)
{
    ad_view **view = &((replay_state *)job->state)->inputs[input];
    spec.space = job->problem->space;
    spec.adjoint = is_differentiated(job->problem, input);
    return bench_ok(ad_view_new(&spec, view)) &&
           bench_ok(ad_view_write(*view, job->problem->inputs[input].data,
                                  bench_bytes(&job->problem->inputs[input])));
}

bool replay_open(bench_job *job)
{
    replay_state *state = job->state;
    const bench_array *shared = &job->problem->inputs[0], *items = &job->problem->inputs[1];
    const ad_layout layout = strcmp(job->tool->layout, "left") ? AD_LAYOUT_RIGHT : AD_LAYOUT_LEFT;
    const ad_view_spec rows = {AD_SHAPE(items->rows, items->columns), .layout = layout};
    const ad_view_spec values = {AD_SHAPE(items->rows, 1), .layout = layout,
                                 .space = job->problem->space};
    if (shared->columns > 0 && !open_input(job, 0, (ad_view_spec){AD_SHAPE(shared->columns)}))
        return false;
    if (items->columns > 0 && !open_input(job, 1, rows))
        return false;
    return bench_ok(ad_view_new(&values, &state->values)) &&
           (job->problem->space == AD_HOST || bench_ok(ad_fence()));
}

bool replay_run(bench_job *job)
{
    const replay_state *state = job->state;
    const size_t first = state->inputs[0] ? 0 : 1, count = (state->inputs[1] ? 2 : 1) - first;
    ad_view *const *arguments = state->inputs + first;
    const ad_batch_options options = {.threads = job->threads, .seed = STEPPED_SEED};
    if (state->model)
        return bench_ok(ad_model_grad(state->model, arguments, count, &state->values, 1, &options));
    return bench_ok(ad_batch_grad(state->program, arguments, count, &state->values, 1, &options));
}

bool replay_read(bench_job *job)
{
    const replay_state *state = job->state;
    const bench_array *outputs = job->problem->outputs;
    for (int k = 0; k < BENCH_INPUTS; k++) {
        if (is_differentiated(job->problem, k) &&
            !bench_ok(ad_view_read_adjoint(state->inputs[k], outputs[1 + k].data,
                                           bench_bytes(&outputs[1 + k]))))
            return false;
    }
    return bench_ok(ad_view_read(state->values, outputs[0].data, bench_bytes(&outputs[0])));
}

/* Runs the batch from the problem's own arrays, and checks what it wrote there. */
static bool time_from_host(const bench_job *job, double *seconds)
{
    const bench_problem *problem = job->problem;
    const bench_array *shared = &problem->inputs[0], *items = &problem->inputs[1];
    const ad_view_spec specs[] = {{AD_SHAPE(shared->columns)},
                                  {AD_SHAPE(items->rows, items->columns)},
                                  {AD_SHAPE(items->rows, 1)}};
    ad_view *views[BENCH_COUNT(specs)] = {0};
    const size_t first = shared->columns ? 0 : 1;
    bool done = bench_ok(ad_view_wrap(&specs[2], problem->outputs[0].data, NULL, &views[2]));
    for (size_t k = first; k < BENCH_INPUTS && done; k++) {
        double *adjoint = is_differentiated(problem, (int)k) ? problem->outputs[1 + k].data : NULL;
        done = bench_ok(ad_view_wrap(&specs[k], problem->inputs[k].data, adjoint, &views[k]));
    }
    problem_poison(problem, job->tool);
    for (int run = 0; run < 2 && done; run++) {
        const double start = bench_now();
        done =
            bench_ok(ad_batch_grad(((replay_state *)job->state)->program, views + first, 2 - first,
                                   views + 2, 1, &(ad_batch_options){.offload = true}));
        *seconds = bench_now() - start;
    }
    for (size_t k = 0; k < BENCH_COUNT(views); k++)
        ad_view_free(views[k]);
    return done && problem_check(problem, job->tool);
}

void replay_describe(const bench_job *job, double seconds, json_t *row)
{
    const bench_problem *problem = job->problem;
    const ad_stats stats = ((const replay_state *)job->state)->recorded;
    if (problem->space != AD_CUDA || !job->tool->first_result || !stats.nodes)
        return;
    floor_describe(problem, (double)(stats.nodes - stats.inputs) * (double)problem->inputs[1].rows,
                   row);
    if (time_from_host(job, &seconds))
        json_object_set_new(row, "host_seconds", json_real(seconds));
    else
        json_object_set_new(row, "error", json_string(bench_failure()));
}

void replay_close(bench_job *job)
{
    const replay_state *state = job->state;
    ad_program_free(state->program);
    ad_model_free(state->model);
    for (int k = 0; k < BENCH_INPUTS; k++)
        ad_view_free(state->inputs[k]);
    ad_view_free(state->values);
}
