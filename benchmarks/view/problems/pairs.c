/* view/pairs: its inputs, and its derivative written out. */
#include "view/adtape.h"

static void shape(bench_problem *problem)
{
    view_shape_input(problem, 0, problem->size.n, 3);
    view_shape_input(problem, 1, 1, problem->size.n);
}

static void fill(const bench_problem *problem)
{
    for (int k = 0; k < BENCH_INPUTS; k++)
        bench_fill_uniform(&problem->inputs[k], k, 0, 1);
}

/* The sum is symmetric, so a point's derivatives are twice those of its own row. */
static void solve(const bench_problem *problem)
{
    const int64_t n = problem->size.n;
    const double *x = problem->inputs[0].data, *w = problem->inputs[1].data;
    double *x_gradient = problem->expected[1], *w_gradient = problem->expected[2], total = 0;
#pragma omp parallel for reduction(+ : total)
    for (int64_t i = 0; i < n; i++) {
        double row = 0, moments[3] = {0};
        for (int64_t j = 0; j < n; j++) {
            const double a = x[3 * i] - x[3 * j], b = x[3 * i + 1] - x[3 * j + 1];
            const double c = x[3 * i + 2] - x[3 * j + 2];
            const double term = w[j] * exp(-10 * (a * a + b * b + c * c));
            row += term;
            moments[0] += term * a;
            moments[1] += term * b;
            moments[2] += term * c;
        }
        for (int axis = 0; axis < 3; axis++)
            x_gradient[3 * i + axis] = -40 * w[i] * moments[axis];
        w_gradient[i] = 2 * row;
        total += w[i] * row;
    }
    *problem->expected[0] = total;
}

static const bench_case cases[] = {
    {"view/pairs", VIEW_PAIRS, {4096, 0}, {1 << 16, 0}, {64, 0}},
};

const bench_family view_pairs_family = {.cases = cases,
                                        .case_count = BENCH_COUNT(cases),
                                        .tools = VIEW_TOOLS(&pairs_small_tiles.tool,
                                                            &pairs_large_tiles.tool,
                                                            &pairs_one_loop.tool, VIEW_PEERS),
                                        .shape = shape,
                                        .fill = fill,
                                        .solve = solve};
