/* view/residual: its inputs, and its derivative written out. */
#include "view/adtape.h"

static void shape(bench_problem *problem)
{
    for (int k = 0; k < BENCH_INPUTS; k++)
        view_shape_input(problem, k, 1, problem->size.n);
}

static void fill(const bench_problem *problem)
{
    for (int k = 0; k < BENCH_INPUTS; k++)
        bench_fill_uniform(&problem->inputs[k], k, -1, 1);
}

static double second_difference(const double *x, int64_t i, int64_t n)
{
    return (i > 0 ? x[i - 1] : 0) - 2 * x[i] + (i + 1 < n ? x[i + 1] : 0);
}

/* With D the second difference, which is symmetric, r = -(3 D x + b). */
static double residual(const double *x, const double *b, int64_t n, double *x_gradient,
                       double *b_gradient)
{
    double total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int64_t i = 0; i < n; i++) {
        b_gradient[i] = 2 * (3 * second_difference(x, i, n) + b[i]);
        total += b_gradient[i] * b_gradient[i] / 4;
    }
#pragma omp parallel for
    for (int64_t i = 0; i < n; i++)
        x_gradient[i] = 3 * second_difference(b_gradient, i, n);
    return total;
}

static void solve(const bench_problem *problem)
{
    double *const *expected = problem->expected;
    *expected[0] = residual(problem->inputs[0].data, problem->inputs[1].data, problem->size.n,
                            expected[1], expected[2]);
}

static const bench_case cases[] = {
    {"view/residual-10000", VIEW_RESIDUAL, {10000, 0}, {10000, 0}, {1001, 0}},
    {"view/residual-67108864", VIEW_RESIDUAL, {1 << 26, 0}, {1 << 26, 0}, {300007, 0}},
};

const bench_family view_residual_family = {.cases = cases,
                                           .case_count = BENCH_COUNT(cases),
                                           .tools = VIEW_TOOLS(&residual_loops.tool,
                                                               &residual_value.tool, &bench_jax,
                                                               &bench_pytorch, &bench_drjit),
                                           .shape = shape,
                                           .fill = fill,
                                           .solve = solve};
