#include "batch/family.h"

#include "batch/replay.h"
#include "workloads/batch.h"

static void shape(bench_problem *problem)
{
    const batch_workload *workload = &batch_workloads[problem->workload];
    const int differentiated = workload->item_differentiated ? 1 : 0;
    problem->inputs[0] = (bench_array){1, (int64_t)workload->shared_width, NULL};
    problem->inputs[1] = (bench_array){problem->size.n, (int64_t)workload->item_width, NULL};
    problem->outputs[0] = (bench_array){problem->size.n, 1, NULL};
    problem->outputs[1 + differentiated] = problem->inputs[differentiated];
}

static void fill(const bench_problem *problem)
{
    const batch_workload *workload = &batch_workloads[problem->workload];
    const bench_array *items = &problem->inputs[1];
    workload->fill_shared(problem->inputs[0].data);
#pragma omp parallel for
    for (int64_t i = 0; i < items->rows; i++)
        workload->fill_item(i, items->data + i * items->columns);
}

static bool prepare(bench_job *job)
{
    replay_state *state = job->state;
    const batch_workload *workload = &batch_workloads[job->problem->workload];
    ad_tape *tape = ad_tape_new();
    const bool compiled = bench_ok(batch_workload_compile_on(workload, tape, &state->program)) &&
                          bench_ok(ad_tape_stats(tape, NULL, &state->recorded));
    ad_tape_free(tape);
    return compiled;
}

static const bench_case cases[] = {
    {"batch/black_scholes", BATCH_BLACK_SCHOLES, {1 << 18, 0}, {1 << 24, 0}, {1003, 0}},
    {"batch/lj13", BATCH_LJ13, {1 << 16, 0}, {1 << 20, 0}, {515, 0}},
    {"batch/heston", BATCH_HESTON, {1 << 14, 0}, {1 << 20, 0}, {515, 0}},
    {"batch/libor", BATCH_LIBOR, {1 << 12, 0}, {1 << 18, 0}, {131, 0}},
};

static const bench_tool *const cpu_tools[] = {
    &batch_plain,
    &batch_simd,
    REPLAY_TOOL(prepare, .layout = "right"),
    REPLAY_TOOL(prepare, .layout = "left"),
    REPLAY_TOOL(prepare, .layout = "right", .all_threads = true),
    REPLAY_TOOL(prepare, .layout = "left", .all_threads = true),
    &bench_jax,
    &bench_pytorch,
    &bench_drjit,
    NULL,
};

static const bench_tool *const cuda_tools[] = {
    &batch_plain_cuda,
    REPLAY_TOOL(prepare, .layout = "right", .first_result = true),
    REPLAY_TOOL(prepare, .layout = "left", .alone = true), /* so that it compiles meanwhile */
    &bench_jax,
    &bench_pytorch,
    &bench_drjit,
    NULL,
};

const bench_family batch_family = {cases, BENCH_COUNT(cases), {cpu_tools, cuda_tools}, shape,
                                   fill,  batch_solve};
