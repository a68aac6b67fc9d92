/* view/wave: its inputs, and its derivative written out. */
#include "view/adtape.h"
#include "workloads/random.h"

#include <stdlib.h>

static void shape(bench_problem *problem)
{
    const int64_t n = problem->size.n, receivers = wave_receiver_count((int)n);
    view_shape_input(problem, 0, 1, n * n * n);
    problem->tables[WAVE_RECEIVERS] = (bench_array){receivers, 2, NULL};
    problem->tables[WAVE_DAMPING] = (bench_array){1, n * n * n, NULL};
    problem->tables[WAVE_OBSERVED] = (bench_array){problem->size.steps, receivers, NULL};
}

/* The damping along one axis. It absorbs waves within 12 points of a face. */
static double sponge(int64_t i, int64_t n)
{
    const double depth = fmax(12 - fmin((double)i, (double)(n - 1 - i)), 0);
    return exp(-0.001 * depth * depth);
}

static void fill(const bench_problem *problem)
{
    const int64_t n = problem->size.n;
    double *c = problem->inputs[0].data, *damping = problem->tables[WAVE_DAMPING].data;
#pragma omp parallel for
    for (int64_t line = 0; line < n * n; line++) {
        const int64_t i = line / n;
        const double across = sponge(i, n) * sponge(line % n, n);
        for (int64_t k = 0, point = line * n; k < n; k++, point++) {
            c[point] = 0.1 + 0.05 * (double)i / (double)n + 0.01 * random_uniform(0, point);
            damping[point] = across * sponge(k, n);
        }
    }
    double *receiver = problem->tables[WAVE_RECEIVERS].data;
    for (int j = WAVE_HALO; j < n - WAVE_HALO; j += 2) {
        for (int k = WAVE_HALO; k < n - WAVE_HALO; k += 2, receiver += 2) {
            receiver[0] = j;
            receiver[1] = k;
        }
    }
    bench_fill_uniform(&problem->tables[WAVE_OBSERVED], 1, 0, 1e-3);
}

static inline double laplacian(const double *u, int64_t n)
{
    static const double weights[] = WAVE_WEIGHTS;
    double total = 3 * weights[0] * *u;
#pragma GCC unroll 4
    for (int64_t r = 1; r <= WAVE_HALO; r++)
        total += weights[r] * (u[-r] + u[r] + u[-r * n] + u[r * n] + u[-r * n * n] + u[r * n * n]);
    return total;
}

static bool is_inner_line(int64_t line, int64_t n)
{
    const int64_t i = line / n, j = line % n;
    return i >= WAVE_HALO && i < n - WAVE_HALO && j >= WAVE_HALO && j < n - WAVE_HALO;
}

/* Replaces the field before `current` by the field after it. */
static void step_forward(const bench_problem *problem, const double *current, double *other)
{
    const int64_t n = problem->size.n;
    const double *c = problem->inputs[0].data, *d = problem->tables[WAVE_DAMPING].data;
#pragma omp parallel for
    for (int64_t line = 0; line < n * n; line++) {
        if (!is_inner_line(line, n))
            continue;
#pragma omp simd
        for (int64_t p = line * n + WAVE_HALO; p < (line + 1) * n - WAVE_HALO; p++)
            other[p] = d[p] * (2 * current[p] - d[p] * other[p] + c[p] * laplacian(current + p, n));
    }
}

/* Undoes step_forward, and adds that step's share of the gradient. */
static void step_back(const bench_problem *problem, const double *current, double *other,
                      const double *scaled_adjoint)
{
    const int64_t n = problem->size.n;
    const double *c = problem->inputs[0].data, *d = problem->tables[WAVE_DAMPING].data;
    double *gradient = problem->expected[1];
#pragma omp parallel for
    for (int64_t line = 0; line < n * n; line++) {
        if (!is_inner_line(line, n))
            continue;
#pragma omp simd
        for (int64_t p = line * n + WAVE_HALO; p < (line + 1) * n - WAVE_HALO; p++) {
            const double curvature = laplacian(current + p, n);
            gradient[p] += scaled_adjoint[p] * curvature / c[p];
            other[p] = (2 * current[p] + c[p] * curvature - other[p] / d[p]) / d[p];
        }
    }
}

static int64_t receiver_point(const bench_problem *problem, int64_t receiver)
{
    const int64_t n = problem->size.n;
    const double *place = problem->tables[WAVE_RECEIVERS].data + 2 * receiver;
    return (wave_depth((int)n) * n + (int64_t)place[0]) * n + (int64_t)place[1];
}

/* The adjoint state method. The field's adjoint, times c and the damping, obeys the wave's own
 * recurrence backwards in time, with the misfits as its sources. The field itself is recovered by
 * undoing its steps, so no history is kept; over so few steps the rounding errors stay small. */
static void solve(const bench_problem *problem)
{
    const int64_t n = problem->size.n, centre = (n / 2 * n + n / 2) * n + n / 2;
    const int steps = (int)problem->size.steps, receivers = wave_receiver_count((int)n);
    const double *c = problem->inputs[0].data, *d = problem->tables[WAVE_DAMPING].data;
    const double *observed = problem->tables[WAVE_OBSERVED].data;
    double *fields[2], *adjoints[2];
    for (int k = 0; k < 2; k++) {
        fields[k] = bench_allocate(n * n * n, sizeof(double));
        adjoints[k] = bench_allocate(n * n * n, sizeof(double));
    }
    for (int step = 0; step < steps; step++) {
        step_forward(problem, fields[1 - step % 2], fields[step % 2]);
        fields[step % 2][centre] += wave_source(step);
    }
    for (int step = steps - 1; step >= 0; step--) {
        double *field = fields[step % 2], *adjoint = adjoints[step % 2];
        step_forward(problem, adjoints[1 - step % 2], adjoint);
        for (int r = 0; r < receivers; r++) {
            const int64_t p = receiver_point(problem, r);
            const double misfit = field[p] - observed[step * receivers + r];
            *problem->expected[0] += misfit * misfit;
            adjoint[p] += 2 * misfit * c[p] * d[p];
        }
        field[centre] -= wave_source(step);
        step_back(problem, fields[1 - step % 2], field, adjoint);
    }
    for (int k = 0; k < 2; k++) {
        free(fields[k]);
        free(adjoints[k]);
    }
}

static const bench_case cases[] = {
    {"view/wave", VIEW_WAVE, {64, 60}, {256, 60}, {21, 6}},
};

const bench_family view_wave_family = {
    .cases = cases,
    .case_count = BENCH_COUNT(cases),
    .tools = VIEW_TOOLS(&wave_split.tool, &wave_one_loop.tool, VIEW_PEERS),
    .shape = shape,
    .fill = fill,
    .solve = solve};
