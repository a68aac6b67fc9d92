/* The view functions as loops of ours: recorded and swept on every call, or only computed. */
#include "harness/floor.h"
#include "view/family.h"
#include "workloads/view.h"

#include <omp.h>

typedef struct loop_state {
    ad_tape *tape;
    ad_view *inputs[BENCH_INPUTS], *buffers[2];
} loop_state;

static bool open_views(bench_job *job)
{
    loop_state *state = job->state;
    const bench_problem *problem = job->problem;
    const int64_t n = problem->size.n;
    const ad_view_spec spec = {.rank = problem->workload == VIEW_RESIDUAL ? 1 : 2,
                               .extents = {n, n},
                               .space = problem->space,
                               .adjoint = !job->tool->value_only};
    for (int k = 0; k < BENCH_INPUTS; k++)
        if (!bench_ok(ad_view_new(&spec, &state->inputs[k])) ||
            !bench_ok(ad_view_new(&spec, &state->buffers[k])) ||
            !bench_ok(ad_view_write(state->inputs[k], problem->inputs[k].data,
                                    bench_bytes(&problem->inputs[k]))))
            return false;
    return (state->tape = ad_tape_new()) || bench_ok(AD_ERROR_MEMORY);
}

static bool run(bench_job *job)
{
    const loop_state *state = job->state;
    ad_view *const *inputs = state->inputs, *const *buffers = state->buffers;
    const bool records = !job->tool->value_only;
    const int threads = omp_get_max_threads();
    omp_set_num_threads(job->threads);
    ad_real value = {0};
    if (records)
        ad_tape_begin(state->tape);
    ad_status status =
        job->problem->workload == VIEW_RESIDUAL
            ? view_residual(inputs[0], inputs[1], buffers[0], buffers[1], &value)
            : view_diffusion(inputs[0], inputs[1], buffers, job->problem->size.steps, &value);
    if (records && (status = ad_tape_end(state->tape)) == AD_OK)
        status = ad_grad(state->tape, value, NULL, 0, NULL);
    omp_set_num_threads(threads);
    *job->problem->outputs[0].data = ad_value(value);
    return bench_ok(status);
}

static bool read_adjoints(bench_job *job)
{
    const loop_state *state = job->state;
    for (int k = 0; k < BENCH_INPUTS; k++)
        if (!bench_ok(ad_view_read_adjoint(state->inputs[k], job->problem->outputs[1 + k].data,
                                           bench_bytes(&job->problem->outputs[1 + k]))))
            return false;
    return true;
}

static void describe(const bench_job *job, double seconds, json_t *row)
{
    const loop_state *state = job->state;
    const bench_problem *problem = job->problem;
    if (problem->space != AD_CUDA)
        return;
    const double per_element =
        problem->workload == VIEW_RESIDUAL ? 7 : 11 * (double)problem->size.steps;
    floor_describe(problem, per_element * (double)bench_length(&problem->inputs[0]), row);
    bench_job again = *job;
    bool done = true;
    for (int pass = 0; pass < 2; pass++) {
        const double start = bench_now();
        for (int k = 0; k < BENCH_INPUTS; k++)
            done = done && bench_ok(ad_view_write(state->inputs[k], problem->inputs[k].data,
                                                  bench_bytes(&problem->inputs[k])));
        done = done && run(&again) && read_adjoints(&again);
        seconds = bench_now() - start;
    }
    json_object_set_new(row, done ? "host_seconds" : "error",
                        done ? json_real(seconds) : json_string(bench_failure()));
}

static void close_views(bench_job *job)
{
    const loop_state *state = job->state;
    ad_tape_free(state->tape);
    for (int k = 0; k < BENCH_INPUTS; k++) {
        ad_view_free(state->inputs[k]);
        ad_view_free(state->buffers[k]);
    }
}

const bench_tool view_adtape = {.name = "adtape",
                                .state_size = sizeof(loop_state),
                                .open = open_views,
                                .run = run,
                                .read = read_adjoints,
                                .describe = describe,
                                .close = close_views};

const bench_tool view_adtape_value = {.name = "adtape-value",
                                      .value_only = true,
                                      .state_size = sizeof(loop_state),
                                      .open = open_views,
                                      .run = run,
                                      .close = close_views};
