/* view/small: its inputs, and its derivative written out. */
#include "view/adtape.h"

#include <stdlib.h>
#include <string.h>

static void shape(bench_problem *problem)
{
    for (int k = 0; k < BENCH_INPUTS; k++)
        view_shape_input(problem, k, 1, problem->size.n);
}

static void fill(const bench_problem *problem)
{
    for (int k = 0; k < BENCH_INPUTS; k++)
        bench_fill_uniform(&problem->inputs[k], k, 0, 1);
}

/* The field before each step, and after the last. For free(). */
static double *integrate(const bench_problem *problem)
{
    const int64_t n = problem->size.n, steps = problem->size.steps;
    const double *r = problem->inputs[1].data;
    double *history = bench_allocate((steps + 1) * n, sizeof *history);
    memcpy(history, problem->inputs[0].data, n * sizeof *history);
    for (double *u = history; u < history + steps * n; u += n) {
        double *next = memcpy(u + n, u, n * sizeof *u);
        for (int64_t i = 1; i < n - 1; i++)
            next[i] += (u[i - 1] - 2 * u[i] + u[i + 1]) / 5 + r[i] * u[i] * (1 - u[i]) / 100;
    }
    return history;
}

static void solve(const bench_problem *problem)
{
    const int64_t n = problem->size.n, steps = problem->size.steps;
    const double *r = problem->inputs[1].data;
    double *adjoint = problem->expected[1], *r_gradient = problem->expected[2];
    double *history = integrate(problem), *next_adjoint = bench_allocate(n, sizeof *adjoint);
    for (int64_t i = 0; i < n; i++) {
        const double last = history[steps * n + i];
        *problem->expected[0] += last * last;
        adjoint[i] = 2 * last;
    }
    for (int64_t step = steps - 1; step >= 0; step--) {
        const double *u = history + step * n;
        memcpy(next_adjoint, adjoint, n * sizeof *adjoint);
        for (int64_t i = 1; i < n - 1; i++) {
            adjoint[i - 1] += next_adjoint[i] / 5;
            adjoint[i] += next_adjoint[i] * (r[i] * (1 - 2 * u[i]) / 100 - 0.4);
            adjoint[i + 1] += next_adjoint[i] / 5;
            r_gradient[i] += next_adjoint[i] * u[i] * (1 - u[i]) / 100;
        }
    }
    free(history);
    free(next_adjoint);
}

static const bench_case cases[] = {
    {"view/small", VIEW_SMALL, {2048, 2000}, {2048, 2000}, {67, 7}},
};

const bench_family view_small_family = {.cases = cases,
                                        .case_count = BENCH_COUNT(cases),
                                        .tools = VIEW_TOOLS(&small_loops.tool, VIEW_PEERS),
                                        .shape = shape,
                                        .fill = fill,
                                        .solve = solve};
