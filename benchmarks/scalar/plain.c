/* The scalar functions alone, in ordinary C. */
#include "batch/family.h"
#include "scalar/family.h"

#include <stdlib.h>
#include <string.h>

static double llsq(const double *x, int64_t n)
{
    double total = 0;
    for (int64_t i = 0; i < n; i++) {
        const double t = -1 + 2 * (double)i / (double)(n - 1);
        double residual = (t > 0) - (t < 0), power = 1;
        for (int j = 0; j < LLSQ_COEFFICIENTS; j++) {
            residual -= x[j] * power;
            power *= t;
        }
        total += residual * residual;
    }
    return total / 2;
}

/* slope = F(y + scale * previous). */
static void ode_stage(const double *x, const double *y, double scale, const double *previous,
                      double *restrict slope, int64_t n)
{
    slope[0] = x[0];
    for (int64_t i = 1; i < n; i++)
        slope[i] = x[i] * (y[i - 1] + scale * previous[i - 1]);
}

static double ode(const double *x, int64_t n, int64_t steps, double *work)
{
    double *y = work, *a = y + n, *b = a + n, *c = b + n, *d = c + n;
    const double h = 2 / (double)steps;
    memset(y, 0, n * sizeof *y);
    for (int64_t step = 0; step < steps; step++) {
        a[0] = x[0];
        for (int64_t i = 1; i < n; i++)
            a[i] = x[i] * y[i - 1];
        ode_stage(x, y, h / 2, a, b, n);
        ode_stage(x, y, h / 2, b, c, n);
        ode_stage(x, y, h, c, d, n);
        for (int64_t i = 0; i < n; i++)
            y[i] += h / 6 * (a[i] + 2 * (b[i] + c[i]) + d[i]);
    }
    return y[ODE_OUTPUT];
}

/* The minor of the `size` rows from `row` on, and the listed columns. */
static double expand(const double *row, int *next, int order, int size)
{
    if (size == 1)
        return row[next[order]];
    double total = 0;
    for (int k = 0, before = order; k < size; k++) {
        const int column = next[before];
        next[before] = next[column];
        const double term = row[column] * expand(row + order, next, order, size - 1);
        total = k % 2 ? total - term : total + term;
        next[before] = column;
        before = column;
    }
    return total;
}

static double det(const double *matrix, int order)
{
    int next[DET_MAX_ORDER + 1];
    det_link_columns(next, order);
    return expand(matrix, next, order, order);
}

static double evaluate(const bench_problem *problem, double *work)
{
    const double *x = problem->inputs[0].data;
    switch ((scalar_workload)problem->workload) {
    case SCALAR_LLSQ:
        return llsq(x, problem->size.n);
    case SCALAR_ODE:
        return ode(x, problem->size.n, problem->size.steps, work);
    case SCALAR_DET:
        return det(x, (int)problem->size.n);
    case SCALAR_LIBOR:
        break;
    }
    return plain_libor(x, problem->inputs[1].data);
}

static bool open_work(bench_job *job)
{
    *(double **)job->state =
        bench_allocate(SCALAR_WORK * job->problem->inputs[0].columns, sizeof(double));
    return true;
}

static bool run(bench_job *job)
{
    *job->problem->outputs[0].data = evaluate(job->problem, *(double **)job->state);
    return true;
}

static void close_work(bench_job *job)
{
    free(*(double **)job->state);
}

const bench_tool scalar_plain = {.name = "plain",
                                 .value_only = true,
                                 .state_size = sizeof(double *),
                                 .open = open_work,
                                 .run = run,
                                 .close = close_work};
