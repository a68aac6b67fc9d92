/* The view functions alone, in ordinary C on one thread. */
#include "view/family.h"

#include <stdlib.h>
#include <string.h>

typedef struct plain_state {
    double *buffers[2];
} plain_state;

static double sum_of_squares(const double *x, int64_t n)
{
    double total = 0;
    for (int64_t i = 0; i < n; i++)
        total += x[i] * x[i];
    return total;
}

static double residual(const double *x, const double *b, double *restrict y, double *restrict r,
                       int64_t n)
{
    for (int64_t i = 0; i < n; i++)
        y[i] = 3 * x[i];
    r[0] = 2 * y[0] - y[1] - b[0];
    for (int64_t i = 1; i < n - 1; i++)
        r[i] = 2 * y[i] - y[i - 1] - y[i + 1] - b[i];
    r[n - 1] = 2 * y[n - 1] - y[n - 2] - b[n - 1];
    return sum_of_squares(r, n);
}

static void diffuse(const double *u, const double *kappa, double *restrict next, int64_t n)
{
    memcpy(next, u, n * sizeof *u);
    for (int64_t row = n; row < n * (n - 1); row += n) {
        next[row] = u[row];
        for (int64_t i = row + 1; i < row + n - 1; i++) {
            const double curvature = u[i - n] + u[i + n] + u[i + 1] + u[i - 1] - 4 * u[i];
            next[i] = u[i] + 0.1 * kappa[i] * (1 + u[i] * u[i]) * curvature;
        }
        next[row + n - 1] = u[row + n - 1];
    }
    memcpy(next + n * (n - 1), u + n * (n - 1), n * sizeof *u);
}

static double diffusion(const double *u, const double *kappa, double *const *buffers,
                        bench_size size)
{
    for (int64_t step = 0; step < size.steps; step++) {
        diffuse(u, kappa, buffers[step % 2], size.n);
        u = buffers[step % 2];
    }
    return sum_of_squares(u, size.n * size.n) / 2;
}

static bool open_buffers(bench_job *job)
{
    plain_state *state = job->state;
    for (int k = 0; k < 2; k++)
        state->buffers[k] = bench_allocate(bench_length(&job->problem->inputs[0]), sizeof(double));
    return true;
}

static bool run(bench_job *job)
{
    const bench_problem *problem = job->problem;
    double *const *buffers = ((plain_state *)job->state)->buffers;
    const double *first = problem->inputs[0].data, *second = problem->inputs[1].data;
    *problem->outputs[0].data =
        problem->workload == VIEW_RESIDUAL
            ? residual(first, second, buffers[0], buffers[1], problem->size.n)
            : diffusion(first, second, buffers, problem->size);
    return true;
}

static void close_buffers(bench_job *job)
{
    plain_state *state = job->state;
    for (int k = 0; k < 2; k++)
        free(state->buffers[k]);
}

const bench_tool view_plain = {.name = "plain",
                               .value_only = true,
                               .state_size = sizeof(plain_state),
                               .open = open_buffers,
                               .run = run,
                               .close = close_buffers};
