/* batch/hvp-heston: a Hessian-vector product, beside the gradient of the same paths.
 *
 * The inputs are heston's, and the direction is the parameters themselves. The outputs are a
 * payoff for each path, and the gradient and the product of their sum. */
#include "batch/family.h"
#include "workloads/batch.h"

#include <complex.h>
#include <math.h>

enum {
    PARAMETERS = 7,
    STEPS = 128
};

static void shape(bench_problem *problem)
{
    batch_family.shape(problem);
    problem->outputs[2] = problem->outputs[1];
}

/* Rounds its real part as the real root does. The imaginary part is all but 0. */
static double complex root(double complex x)
{
    const double y = sqrt(creal(x));
    return y + I * (cimag(x) / (2 * y));
}

/* The adjoint written out, for complex parameters. Near its floor the variance has a steep
 * curvature, so it is rounded as in the recording. */
static double heston(const double complex *p, const double *z, double complex *gradient)
{
    const double dt = 1.0 / STEPS, least = 1e-8;
    const double complex kappa = p[2], theta = p[3], xi = p[4], rho = p[5];
    const double complex rho_bar = root(1 - rho * rho), slant = rho / rho_bar;
    double complex v = p[1], w[STEPS], s[STEPS], shocks[STEPS], growth = 0, v_adjoint = 0;
    for (size_t k = 0; k < STEPS; k++) {
        w[k] = creal(v) > least ? v : least;
        s[k] = root(w[k] * dt);
        shocks[k] = rho * z[2 * k] + rho_bar * z[2 * k + 1];
        growth += s[k] * z[2 * k] - w[k] * dt / 2;
        v += kappa * (theta - w[k]) * dt + xi * s[k] * shocks[k];
    }
    const double complex asset = p[0] * cexp(growth), strike = 100 * cexp(-p[6]);
    if (creal(asset - strike) <= 0)
        return 0;
    for (size_t k = STEPS; k-- > 0;) {
        const double complex s_adjoint = asset * z[2 * k] + v_adjoint * xi * shocks[k];
        gradient[2] += v_adjoint * (theta - w[k]) * dt;
        gradient[3] += v_adjoint * kappa * dt;
        gradient[4] += v_adjoint * s[k] * shocks[k];
        gradient[5] += v_adjoint * xi * s[k] * (z[2 * k] - slant * z[2 * k + 1]);
        if (creal(w[k]) > least)
            v_adjoint += s_adjoint * s[k] / (2 * w[k]) - (asset / 2 + v_adjoint * kappa) * dt;
    }
    gradient[0] += asset / p[0];
    gradient[1] += v_adjoint;
    gradient[6] += strike;
    return creal(asset - strike);
}

/* By a complex step, which subtracts nothing. */
static void solve(const bench_problem *problem)
{
    const double step = 0x1p-200;
    const bench_array *normals = &problem->inputs[1];
    double complex p[PARAMETERS];
    for (int k = 0; k < PARAMETERS; k++)
        p[k] = problem->inputs[0].data[k] * (1 + I * step);
    double *gradient = problem->expected[1], *product = problem->expected[2];
#pragma omp parallel for reduction(+ : gradient[:PARAMETERS], product[:PARAMETERS])
    for (int64_t i = 0; i < normals->rows; i++) {
        double complex slopes[PARAMETERS] = {0};
        problem->expected[0][i] = heston(p, normals->data + i * normals->columns, slopes);
        for (int k = 0; k < PARAMETERS; k++) {
            gradient[k] += creal(slopes[k]);
            product[k] += cimag(slopes[k]) / step;
        }
    }
}

static void fill(const bench_problem *problem)
{
    batch_family.fill(problem);
}

typedef struct state {
    ad_program *price, *hvp;
    ad_view *parameters, *normals, *results[BENCH_OUTPUTS];
} state;

static bool open_views(bench_job *job)
{
    state *s = job->state;
    const bench_problem *problem = job->problem;
    const ad_view_spec sums = {AD_SHAPE(PARAMETERS), .space = problem->space};
    ad_view_spec shared = sums;
    ad_view_spec rows = {AD_SHAPE(problem->size.n, 1), .space = problem->space,
                         .layout = AD_LAYOUT_LEFT};
    shared.adjoint = true;
    if (!bench_ok(ad_view_new(&rows, &s->results[0])))
        return false;
    rows.extents[1] = problem->inputs[1].columns;
    return bench_ok(ad_view_new(&sums, &s->results[1])) &&
           bench_ok(ad_view_new(&sums, &s->results[2])) &&
           bench_ok(ad_view_new(&shared, &s->parameters)) &&
           bench_ok(ad_view_new(&rows, &s->normals)) &&
           bench_ok(ad_view_write(s->parameters, problem->inputs[0].data,
                                  bench_bytes(&problem->inputs[0]))) &&
           bench_ok(ad_view_write(s->normals, problem->inputs[1].data,
                                  bench_bytes(&problem->inputs[1])));
}

static bool prepare(bench_job *job)
{
    state *s = job->state;
    const ad_derive_options options = {.passive_arguments = 1 << 1};
    return bench_ok(batch_workload_compile(&batch_workloads[BATCH_HESTON], &s->price)) &&
           (job->tool->first_order || bench_ok(ad_program_hvp(s->price, &options, &s->hvp)));
}

static bool run(bench_job *job)
{
    const state *s = job->state;
    ad_view *const arguments[] = {s->parameters, s->normals, s->parameters};
    const ad_batch_options options = {.threads = job->threads};
    return bench_ok(s->hvp ? ad_batch_eval(s->hvp, arguments, 3, s->results, 3, &options)
                           : ad_batch_grad(s->price, arguments, 2, s->results, 1, &options));
}

static bool read_results(bench_job *job)
{
    const state *s = job->state;
    const bench_array *outputs = job->problem->outputs;
    for (int k = 0; k < (s->hvp ? BENCH_OUTPUTS : 1); k++)
        if (!bench_ok(ad_view_read(s->results[k], outputs[k].data, bench_bytes(&outputs[k]))))
            return false;
    return s->hvp ||
           bench_ok(ad_view_read_adjoint(s->parameters, outputs[1].data, bench_bytes(&outputs[1])));
}

static void close_all(bench_job *job)
{
    const state *s = job->state;
    ad_program_free(s->price);
    ad_program_free(s->hvp);
    ad_view_free(s->parameters);
    ad_view_free(s->normals);
    for (int k = 0; k < BENCH_OUTPUTS; k++)
        ad_view_free(s->results[k]);
}

#define TOOL(...)                                                                                  \
    (&(const bench_tool){.layout = "left",                                                         \
                         .compiles = true,                                                         \
                         .alone = true,                                                            \
                         .state_size = sizeof(state),                                              \
                         .open = open_views,                                                       \
                         .prepare = prepare,                                                       \
                         .run = run,                                                               \
                         .read = read_results,                                                     \
                         .close = close_all,                                                       \
                         __VA_ARGS__})

static const bench_tool *const tools[] = {TOOL(.name = "adtape-gradient", .first_order = true),
                                          TOOL(.name = "adtape"), NULL};

static const bench_case cases[] = {
    {"batch/hvp-heston", BATCH_HESTON, {1 << 14, 0}, {1 << 20, 0}, {515, 0}}};

const bench_family curvature_family = {cases, BENCH_COUNT(cases), {tools, tools}, shape, fill,
                                       solve};
