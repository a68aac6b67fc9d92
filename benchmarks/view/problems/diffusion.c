/* view/diffusion, and view/long, which takes many more steps as a checkpointed loop: their inputs,
 * and their derivative written out. */
#include "view/adtape.h"

#include <stdlib.h>
#include <string.h>

static void shape(bench_problem *problem)
{
    for (int k = 0; k < BENCH_INPUTS; k++)
        view_shape_input(problem, k, problem->size.n, problem->size.n);
}

static void fill(const bench_problem *problem)
{
    bench_fill_uniform(&problem->inputs[0], 0, 0, 1);
    bench_fill_uniform(&problem->inputs[1], 1, 0.5, 1);
}

static bool is_inside(int64_t row, int64_t column, int64_t n)
{
    return row > 0 && row < n - 1 && column > 0 && column < n - 1;
}

/* With zeros beyond the border. */
static double laplacian(const double *u, int64_t row, int64_t column, int64_t n)
{
    const double *here = u + row * n + column;
    return (column > 0 ? here[-1] : 0) + (column + 1 < n ? here[1] : 0) + (row > 0 ? here[-n] : 0) +
           (row + 1 < n ? here[n] : 0) - 4 * *here;
}

static void step_forward(const double *u, const double *kappa, double *next, int64_t n)
{
#pragma omp parallel for
    for (int64_t row = 0; row < n; row++) {
        for (int64_t column = 0, i = row * n; column < n; column++, i++) {
            const double rate = is_inside(row, column, n) ? kappa[i] * (1 + u[i] * u[i]) / 10 : 0;
            next[i] = u[i] + rate * laplacian(u, row, column, n);
        }
    }
}

/* `flux` receives the adjoint of the Laplacian, and stays 0 on the border. */
static void step_back(const double *u, const double *kappa, double *u_adjoint,
                      double *kappa_adjoint, double *flux, int64_t n)
{
#pragma omp parallel for
    for (int64_t row = 1; row < n - 1; row++) {
        for (int64_t column = 1, i = row * n + 1; column < n - 1; column++, i++) {
            const double change = u_adjoint[i] * laplacian(u, row, column, n) / 10;
            flux[i] = u_adjoint[i] * kappa[i] * (1 + u[i] * u[i]) / 10;
            kappa_adjoint[i] += change * (1 + u[i] * u[i]);
            u_adjoint[i] += change * kappa[i] * 2 * u[i];
        }
    }
#pragma omp parallel for
    for (int64_t row = 0; row < n; row++) {
        for (int64_t column = 0; column < n; column++)
            u_adjoint[row * n + column] += laplacian(flux, row, column, n);
    }
}

/* Takes the steps from the field at the start of `history`, and leaves each result after it. */
static void fill_history(double *history, const double *kappa, int64_t steps, int64_t n)
{
    for (int64_t step = 0; step < steps; step++)
        step_forward(history + step * n * n, kappa, history + (step + 1) * n * n, n);
}

/* It keeps the first field of each segment, and all fields of one segment at a time. */
static double diffusion(const double *u, const double *kappa, bench_size size, double *u_gradient,
                        double *kappa_gradient)
{
    const int64_t n = size.n, cells = n * n, longest = (int64_t)sqrt((double)size.steps) + 1;
    const int64_t segments = (size.steps + longest - 1) / longest;
    const size_t bytes = cells * sizeof *u;
    double *firsts = bench_allocate(segments + 1, bytes), *flux = bench_allocate(1, bytes);
    double *history = bench_allocate(longest + 1, bytes);
    memcpy(firsts, u, bytes);
    for (int64_t k = 0; k < segments; k++) {
        const int64_t steps = k + 1 < segments ? longest : size.steps - k * longest;
        fill_history(memcpy(history, firsts + k * cells, bytes), kappa, steps, n);
        memcpy(firsts + (k + 1) * cells, history + steps * cells, bytes);
    }
    memcpy(u_gradient, firsts + segments * cells, bytes);
    double total = 0;
    for (int64_t i = 0; i < cells; i++)
        total += u_gradient[i] * u_gradient[i] / 2;
    for (int64_t step = size.steps; step-- > 0;) {
        const int64_t within = step % longest;
        if (within + 1 == longest || step + 1 == size.steps)
            fill_history(memcpy(history, firsts + step / longest * cells, bytes), kappa, within, n);
        step_back(history + within * cells, kappa, u_gradient, kappa_gradient, flux, n);
    }
    free(firsts);
    free(history);
    free(flux);
    return total;
}

static void solve(const bench_problem *problem)
{
    double *const *expected = problem->expected;
    *expected[0] = diffusion(problem->inputs[0].data, problem->inputs[1].data, problem->size,
                             expected[1], expected[2]);
}

static const bench_case cases[] = {
    {"view/diffusion", VIEW_DIFFUSION, {512, 50}, {2048, 100}, {67, 5}},
};

const bench_family view_diffusion_family = {.cases = cases,
                                            .case_count = BENCH_COUNT(cases),
                                            .tools = VIEW_TOOLS(&diffusion_loops.tool,
                                                                &diffusion_value.tool, &bench_jax,
                                                                &bench_pytorch, &bench_drjit),
                                            .shape = shape,
                                            .fill = fill,
                                            .solve = solve};

static const bench_case long_cases[] = {
    {"view/long", VIEW_DIFFUSION, {256, 10000}, {2048, 10000}, {67, 130}},
};

const bench_family view_long_family = {.cases = long_cases,
                                       .case_count = BENCH_COUNT(long_cases),
                                       .tools = VIEW_TOOLS(&view_checkpointed, &bench_jax),
                                       .shape = shape,
                                       .fill = fill,
                                       .solve = solve};
