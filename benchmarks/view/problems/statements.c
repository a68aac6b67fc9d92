/* view/statements: its inputs, and its derivative in closed form. */
#include "view/adtape.h"

static void shape(bench_problem *problem)
{
    for (int k = 0; k < BENCH_INPUTS; k++)
        view_shape_input(problem, k, 1, problem->size.n);
}

static void fill(const bench_problem *problem)
{
    for (int k = 0; k < BENCH_INPUTS; k++)
        bench_fill_uniform(&problem->inputs[k], k, 0.5, 1.5);
}

/* With b = x (y + 1), the six statements come to f = y (b^2 - y). */
static void solve(const bench_problem *problem)
{
    const double *x = problem->inputs[0].data, *y = problem->inputs[1].data;
    double total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int64_t i = 0; i < problem->size.n; i++) {
        const double b = x[i] * (y[i] + 1);
        total += y[i] * (b * b - y[i]);
        problem->expected[1][i] = 2 * y[i] * b * (y[i] + 1);
        problem->expected[2][i] = b * b + 2 * y[i] * (b * x[i] - 1);
    }
    *problem->expected[0] = total;
}

static const bench_case cases[] = {
    {"view/statements", VIEW_STATEMENTS, {1 << 22, 0}, {1 << 25, 0}, {1001, 0}},
};

const bench_family view_statements_family = {
    .cases = cases,
    .case_count = BENCH_COUNT(cases),
    .tools = {VIEW_TOOL_LIST(&view_plain, &view_fused, &statements_loops.tool, VIEW_PEERS),
              VIEW_TOOL_LIST(&view_plain_cuda, &view_fused_cuda, &statements_loops.tool,
                             VIEW_PEERS)},
    .shape = shape,
    .fill = fill,
    .solve = solve};
