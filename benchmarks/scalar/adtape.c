/* The scalar functions on the tape, operation for operation as in plain.c. What
 * does not depend on the inputs stays a double. */
#include "scalar/family.h"
#include "workloads/batch.h"

#include <stdlib.h>
#include <string.h>

typedef struct scalar_state {
    ad_tape *tape;
    ad_real *x, *work;
} scalar_state;

static ad_real llsq(const ad_real *x, int64_t n)
{
    ad_real total = ad_const(0);
    for (int64_t i = 0; i < n; i++) {
        const double t = -1 + 2 * (double)i / (double)(n - 1);
        ad_real residual = ad_const((t > 0) - (t < 0));
        double power = 1;
        for (int j = 0; j < LLSQ_COEFFICIENTS; j++) {
            residual = ad_sub(residual, ad_mul(x[j], power));
            power *= t;
        }
        total = ad_add(total, ad_mul(residual, residual));
    }
    return ad_div(total, 2);
}

/* slope = F(y + scale * previous). */
static void ode_stage(const ad_real *x, const ad_real *y, double scale, const ad_real *previous,
                      ad_real *restrict slope, int64_t n)
{
    slope[0] = x[0];
    for (int64_t i = 1; i < n; i++)
        slope[i] = ad_mul(x[i], ad_add(y[i - 1], ad_mul(scale, previous[i - 1])));
}

static ad_real ode(const ad_real *x, int64_t n, int64_t steps, ad_real *work)
{
    ad_real *y = work, *a = y + n, *b = a + n, *c = b + n, *d = c + n;
    const double h = 2 / (double)steps;
    memset(y, 0, n * sizeof *y);
    for (int64_t step = 0; step < steps; step++) {
        a[0] = x[0];
        for (int64_t i = 1; i < n; i++)
            a[i] = ad_mul(x[i], y[i - 1]);
        ode_stage(x, y, h / 2, a, b, n);
        ode_stage(x, y, h / 2, b, c, n);
        ode_stage(x, y, h, c, d, n);
        for (int64_t i = 0; i < n; i++) {
            const ad_real slopes = ad_add(ad_add(a[i], ad_mul(2, ad_add(b[i], c[i]))), d[i]);
            y[i] = ad_add(y[i], ad_mul(h / 6, slopes));
        }
    }
    return y[ODE_OUTPUT];
}

/* The minor of the `size` rows from `row` on, and the listed columns. */
static ad_real expand(const ad_real *row, int *next, int order, int size)
{
    if (size == 1)
        return row[next[order]];
    ad_real total = ad_const(0);
    for (int k = 0, before = order; k < size; k++) {
        const int column = next[before];
        next[before] = next[column];
        const ad_real term = ad_mul(row[column], expand(row + order, next, order, size - 1));
        total = k % 2 ? ad_sub(total, term) : ad_add(total, term);
        next[before] = column;
        before = column;
    }
    return total;
}

static ad_real det(const ad_real *matrix, int order)
{
    int next[DET_MAX_ORDER + 1];
    det_link_columns(next, order);
    return expand(matrix, next, order, order);
}

static ad_real record(const bench_problem *problem, const ad_real *x, ad_real *work)
{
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
    ad_consts(work, problem->inputs[1].data, problem->inputs[1].columns);
    return batch_workloads[BATCH_LIBOR].record(x, work);
}

static bool open_tape(bench_job *job)
{
    scalar_state *state = job->state;
    const size_t length = job->problem->inputs[0].columns;
    state->x = bench_allocate(length, sizeof(ad_real));
    state->work = bench_allocate(SCALAR_WORK * length, sizeof(ad_real));
    state->tape = ad_tape_new();
    return state->tape || bench_ok(AD_ERROR_MEMORY);
}

static bool run(bench_job *job)
{
    const scalar_state *state = job->state;
    const bench_problem *problem = job->problem;
    const size_t length = problem->inputs[0].columns;
    if (!bench_ok(ad_tape_begin(state->tape)))
        return false;
    ad_inputs(state->x, problem->inputs[0].data, length);
    const ad_real y = record(problem, state->x, state->work);
    if (!bench_ok(ad_tape_end(state->tape)))
        return false;
    *problem->outputs[0].data = ad_value(y);
    return bench_ok(ad_grad(state->tape, y, state->x, length, problem->outputs[1].data));
}

static void close_tape(bench_job *job)
{
    scalar_state *state = job->state;
    ad_tape_free(state->tape);
    free(state->x);
    free(state->work);
}

const bench_tool scalar_adtape = {.name = "adtape",
                                  .state_size = sizeof(scalar_state),
                                  .open = open_tape,
                                  .run = run,
                                  .close = close_tape};
