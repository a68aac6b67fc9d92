#include "view/family.h"

static void shape(bench_problem *problem)
{
    const int64_t n = problem->size.n, rows = problem->workload == VIEW_RESIDUAL ? 1 : n;
    problem->outputs[0] = (bench_array){1, 1, NULL};
    for (int k = 0; k < BENCH_INPUTS; k++)
        problem->inputs[k] = problem->outputs[1 + k] = (bench_array){rows, n, NULL};
}

static void fill(const bench_problem *problem)
{
    const bool residual = problem->workload == VIEW_RESIDUAL;
    bench_fill_uniform(&problem->inputs[0], 0, residual ? -1 : 0, 1);
    bench_fill_uniform(&problem->inputs[1], 1, residual ? -1 : 0.5, 1);
}

static const bench_case cases[] = {
    {"view/residual-10000", VIEW_RESIDUAL, {10000, 0}, {10000, 0}, {1001, 0}},
    {"view/residual-67108864", VIEW_RESIDUAL, {1 << 26, 0}, {1 << 26, 0}, {300007, 0}},
    {"view/diffusion", VIEW_DIFFUSION, {512, 50}, {2048, 100}, {67, 5}},
};

static const bench_tool *const cpu_tools[] = {&view_plain, &view_adtape,   &view_adtape_value,
                                              &bench_jax,  &bench_pytorch, NULL};
static const bench_tool *const cuda_tools[] = {&view_plain_cuda, &view_adtape,   &view_adtape_value,
                                               &bench_jax,       &bench_pytorch, NULL};

const bench_family view_family = {cases, BENCH_COUNT(cases), {cpu_tools, cuda_tools}, shape,
                                  fill,  view_solve};

static const bench_case long_cases[] = {
    {"view/long", VIEW_DIFFUSION, {256, 10000}, {2048, 10000}, {67, 130}},
};

static const bench_tool *const long_cpu_tools[] = {&view_plain, &view_checkpointed, NULL};
static const bench_tool *const long_cuda_tools[] = {&view_plain_cuda, &view_checkpointed, NULL};

const bench_family long_view_family = {
    long_cases, BENCH_COUNT(long_cases), {long_cpu_tools, long_cuda_tools}, shape, fill,
    view_solve};
