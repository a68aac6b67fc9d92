/* The view functions with their adjoints written out. */
#include "view/family.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

static bool is_inside(int64_t row, int64_t column, int64_t n)
{
    return row > 0 && row < n - 1 && column > 0 && column < n - 1;
}

/* With zeros beyond the border. */
static double laplacian(const double *u, int64_t row, int64_t column, int64_t n)
{
    const double *here = u + row * n + column;
    return second_difference(u + row * n, column, n) + (row > 0 ? here[-n] : 0) - 2 * *here +
           (row + 1 < n ? here[n] : 0);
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

/* It keeps the first field of each stretch, and all fields of one stretch at a time. */
static double diffusion(const double *u, const double *kappa, bench_size size, double *u_gradient,
                        double *kappa_gradient)
{
    const int64_t n = size.n, cells = n * n, longest = (int64_t)sqrt((double)size.steps) + 1;
    const int64_t stretches = (size.steps + longest - 1) / longest;
    const size_t bytes = cells * sizeof *u;
    double *firsts = bench_allocate(stretches + 1, bytes), *flux = bench_allocate(1, bytes);
    double *history = bench_allocate(longest + 1, bytes);
    memcpy(firsts, u, bytes);
    for (int64_t k = 0; k < stretches; k++) {
        const int64_t steps = k + 1 < stretches ? longest : size.steps - k * longest;
        fill_history(memcpy(history, firsts + k * cells, bytes), kappa, steps, n);
        memcpy(firsts + (k + 1) * cells, history + steps * cells, bytes);
    }
    memcpy(u_gradient, firsts + stretches * cells, bytes);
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

void view_solve(const bench_problem *problem)
{
    const double *first = problem->inputs[0].data, *second = problem->inputs[1].data;
    double *const *expected = problem->expected;
    *expected[0] = problem->workload == VIEW_RESIDUAL
                       ? residual(first, second, problem->size.n, expected[1], expected[2])
                       : diffusion(first, second, problem->size, expected[1], expected[2]);
}
