/* The view functions alone, in ordinary C on one thread. */
#include "view/arrays.h"
#include "view/family.h"

#include <stdlib.h>
#include <string.h>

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

/* Replaces the field before `current` by the field after it. */
static void leapfrog(const double *current, const double *c, const double *damping,
                     double *restrict other, int64_t n)
{
    static const double weights[] = WAVE_WEIGHTS;
    for (int64_t i = WAVE_HALO; i < n - WAVE_HALO; i++) {
        for (int64_t j = WAVE_HALO; j < n - WAVE_HALO; j++) {
            const int64_t line = (i * n + j) * n;
#pragma omp simd
            for (int64_t p = line + WAVE_HALO; p < line + n - WAVE_HALO; p++) {
                const double *u = current + p;
                double curvature = 3 * weights[0] * *u;
#pragma GCC unroll 4
                for (int64_t r = 1; r <= WAVE_HALO; r++)
                    curvature += weights[r] * (u[-r * n * n] + u[r * n * n] + u[-r * n] + u[r * n] +
                                               u[-r] + u[r]);
                other[p] = damping[p] * (2 * *u - damping[p] * other[p] + c[p] * curvature);
            }
        }
    }
}

static double wave(const view_arrays *arrays)
{
    const int64_t n = arrays->n, receivers = wave_receiver_count(arrays->n);
    const int32_t *places = arrays->integers[WAVE_RECEIVERS];
    for (int k = 0; k < 2; k++)
        memset(arrays->scratch[k], 0, n * n * n * sizeof(double));
    double total = 0;
    for (int step = 0; step < arrays->steps; step++) {
        double *next = arrays->scratch[step % 2];
        leapfrog(arrays->scratch[1 - step % 2], arrays->inputs[0], arrays->reals[WAVE_DAMPING],
                 next, n);
        next[(n / 2 * n + n / 2) * n + n / 2] += wave_source(step);
        const double *plane = next + wave_depth(arrays->n) * n * n;
        const double *observed = arrays->reals[WAVE_OBSERVED] + step * receivers;
        for (int64_t r = 0; r < receivers; r++) {
            const double misfit = plane[places[2 * r] * n + places[2 * r + 1]] - observed[r];
            total += misfit * misfit;
        }
    }
    return total;
}

static double spmv(const view_arrays *arrays)
{
    const int rows = arrays->n * arrays->n * arrays->n;
    const int32_t *starts = arrays->integers[SPMV_STARTS],
                  *columns = arrays->integers[SPMV_COLUMNS];
    const double *entries = arrays->inputs[0], *b = arrays->reals[SPMV_VECTOR];
    double *y = arrays->scratch[0];
    for (int row = 0; row < rows; row++) {
        double total = 0;
        for (int k = starts[row]; k < starts[row + 1]; k++)
            total += entries[k] * b[columns[k]];
        y[row] = total;
    }
    return sum_of_squares(y, rows);
}

static double md(const view_arrays *arrays)
{
    const int64_t n = arrays->n, atoms = 4 * n * n * n;
    const double *x = arrays->inputs[0], box = MD_CELL * arrays->n, per_box = 1 / box;
    double total = 0;
    for (int64_t i = 0; i < atoms; i++) {
        double force[3] = {0};
        for (int k = 0; k < arrays->integers[MD_COUNTS][i]; k++) {
            const int64_t j = arrays->integers[MD_NEIGHBOURS][i * MD_ROOM + k];
            double s[3];
            for (int axis = 0; axis < 3; axis++) {
                s[axis] = x[3 * i + axis] - x[3 * j + axis];
                s[axis] -= box * rint(s[axis] * per_box);
            }
            const double squared = sum_of_squares(s, 3);
            if (squared >= MD_CUTOFF * MD_CUTOFF)
                continue;
            const double q = 1 / squared, q3 = q * q * q, g = 48 * q3 * (q3 - 0.5) * q;
            for (int axis = 0; axis < 3; axis++)
                force[axis] += g * s[axis];
        }
        total += sum_of_squares(force, 3);
    }
    return total;
}

static double pairs(const double *x, const double *w, int64_t n)
{
    double total = 0;
    for (int64_t i = 0; i < n; i++) {
        double row = 0;
        for (int64_t j = 0; j < n; j++) {
            double s[3];
            for (int axis = 0; axis < 3; axis++)
                s[axis] = x[3 * i + axis] - x[3 * j + axis];
            row += w[j] * exp(-10 * sum_of_squares(s, 3));
        }
        total += w[i] * row;
    }
    return total;
}

static double small(const view_arrays *arrays)
{
    const int n = arrays->n;
    const double *u = arrays->inputs[0], *r = arrays->inputs[1];
    for (int step = 0; step < arrays->steps; step++) {
        double *next = arrays->scratch[step % 2];
        next[0] = u[0];
        for (int i = 1; i < n - 1; i++)
            next[i] =
                u[i] + 0.2 * (u[i - 1] - 2 * u[i] + u[i + 1]) + 0.01 * r[i] * u[i] * (1 - u[i]);
        next[n - 1] = u[n - 1];
        u = next;
    }
    return sum_of_squares(u, n);
}

static double statements(const double *x, const double *y, double *const *scratch, int n)
{
    double *a = scratch[0], *b = scratch[1], *c = scratch[2];
    double *d = scratch[3], *e = scratch[4], *f = scratch[5];
    for (int i = 0; i < n; i++)
        a[i] = x[i] * y[i];
    for (int i = 0; i < n; i++)
        b[i] = a[i] + x[i];
    for (int i = 0; i < n; i++)
        c[i] = b[i] * b[i];
    for (int i = 0; i < n; i++)
        d[i] = c[i] - y[i];
    for (int i = 0; i < n; i++)
        e[i] = d[i] / x[i];
    for (int i = 0; i < n; i++)
        f[i] = e[i] * a[i];
    double total = 0;
    for (int i = 0; i < n; i++)
        total += f[i];
    return total;
}

static double compute(const bench_problem *problem, const view_arrays *arrays)
{
    const double *first = arrays->inputs[0], *second = arrays->inputs[1];
    switch ((view_workload)problem->workload) {
    case VIEW_RESIDUAL:
        return residual(first, second, arrays->scratch[0], arrays->scratch[1], arrays->n);
    case VIEW_DIFFUSION:
        return diffusion(first, second, arrays->scratch, problem->size);
    case VIEW_WAVE:
        return wave(arrays);
    case VIEW_SPMV:
        return spmv(arrays);
    case VIEW_MD:
        return md(arrays);
    case VIEW_PAIRS:
        return pairs(first, second, arrays->n);
    case VIEW_SMALL:
        return small(arrays);
    case VIEW_STATEMENTS:
        return statements(first, second, arrays->scratch, arrays->n);
    }
    return NAN;
}

static bool open_arrays(bench_job *job)
{
    const bench_problem *problem = job->problem;
    view_arrays *arrays = job->state;
    *arrays = (view_arrays){.n = (int)problem->size.n,
                            .steps = (int)problem->size.steps,
                            .inputs = {problem->inputs[0].data, problem->inputs[1].data}};
    for (int k = 0; k < VIEW_INTEGER_TABLES; k++)
        arrays->integers[k] = view_integers(&problem->tables[k]);
    for (int k = VIEW_INTEGER_TABLES; k < VIEW_TABLES; k++)
        arrays->reals[k] = problem->tables[k].data;
    const view_scratch scratch = view_plain_scratch(problem);
    for (int k = 0; k < scratch.count; k++)
        arrays->scratch[k] = bench_allocate(scratch.length, sizeof(double));
    return true;
}

static bool run(bench_job *job)
{
    *job->problem->outputs[0].data = compute(job->problem, job->state);
    return true;
}

static void close_arrays(bench_job *job)
{
    const view_arrays *arrays = job->state;
    for (int k = 0; k < VIEW_INTEGER_TABLES; k++)
        free(arrays->integers[k]);
    for (int k = 0; k < VIEW_MAX_SCRATCH; k++)
        free(arrays->scratch[k]);
}

const bench_tool view_plain = {.name = "plain",
                               .value_only = true,
                               .state_size = sizeof(view_arrays),
                               .open = open_arrays,
                               .run = run,
                               .close = close_arrays};

/* The statements workload as one loop, with no array between its statements. */
static bool run_fused(bench_job *job)
{
    const bench_problem *problem = job->problem;
    const double *x = problem->inputs[0].data, *y = problem->inputs[1].data;
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < problem->size.n; i++) {
        const double a = x[i] * y[i], b = a + x[i];
        total += (b * b - y[i]) / x[i] * a;
    }
    *problem->outputs[0].data = total;
    return true;
}

const bench_tool view_fused = {.name = "plain-fused", .value_only = true, .run = run_fused};
