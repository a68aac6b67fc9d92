#include "control/family.h"

static void shape(bench_problem *problem)
{
    const int64_t n = problem->size.n;
    const int64_t rows = problem->workload == CONTROL_HESSIAN ? CONTROL_WIDTH : CONTROL_STATES;
    problem->inputs[0] = (bench_array){n, CONTROL_WIDTH, NULL};
    problem->inputs[1] = (bench_array){n, CONTROL_STATES, NULL};
    problem->outputs[0] = (bench_array){n * rows, CONTROL_WIDTH, NULL};
}

static void fill(const bench_problem *problem)
{
    bench_fill_uniform(&problem->inputs[0], 0, -3, 3);
    bench_fill_uniform(&problem->inputs[1], 1, -1, 1);
}

static const bench_case cases[] = {
    {"control/jacobian-100", CONTROL_JACOBIAN, {100, 0}, {0, 0}, {3, 0}},
    {"control/jacobian-1000", CONTROL_JACOBIAN, {1000, 0}, {0, 0}, {37, 0}},
    {"control/hessian-100", CONTROL_HESSIAN, {100, 0}, {0, 0}, {3, 0}},
    {"control/hessian-1000", CONTROL_HESSIAN, {1000, 0}, {0, 0}, {37, 0}},
};

static const bench_tool *const cpu_tools[] = {&bench_casadi, &bench_casadi_c, &control_point,
                                              &control_batch, NULL};
static const bench_tool *const cuda_tools[] = {NULL};

const bench_family control_family = {cases, BENCH_COUNT(cases), {cpu_tools, cuda_tools}, shape,
                                     fill,  control_solve};
