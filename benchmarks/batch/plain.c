/* The batch functions alone, in ordinary C, one item after another. */
#include "batch/family.h"
#include "workloads/batch.h"

#include <math.h>
#include <string.h>

/* As fmax, which is a library call unless the compiler may assume that there is no NaN. */
static double larger(double a, double b)
{
    return a > b ? a : b;
}

static double normal_cdf(double x)
{
    return 0.5 * erfc(-M_SQRT1_2 * x);
}

static double black_scholes(const double *shared, const double *x)
{
    (void)shared;
    const double spot = x[0], strike = x[1], maturity = x[2], rate = x[3], sigma = x[4];
    const double spread = sigma * sqrt(maturity);
    const double d = (log(spot / strike) + (rate + 0.5 * sigma * sigma) * maturity) / spread;
    return spot * normal_cdf(d) - strike * exp(-rate * maturity) * normal_cdf(d - spread);
}

static double lj13(const double *shared, const double *x)
{
    (void)shared;
    double energy = 0;
    for (const double *a = x; a < x + 39; a += 3) {
        for (const double *b = a + 3; b < x + 39; b += 3) {
            const double dx = a[0] - b[0], dy = a[1] - b[1], dz = a[2] - b[2];
            const double r2 = dx * dx + dy * dy + dz * dz, s = 1 / (r2 * r2 * r2);
            energy += 4 * s * (s - 1);
        }
    }
    return energy;
}

static double heston(const double *p, const double *z)
{
    const double dt = 1.0 / 128, kappa = p[2], theta = p[3], xi = p[4], rho = p[5], rate = p[6];
    const double rho_bar = sqrt(1 - rho * rho);
    double x = log(p[0]), v = p[1];
    for (int k = 0; k < 256; k += 2) {
        const double w = larger(v, 1e-8), s = sqrt(w * dt);
        x += (rate - 0.5 * w) * dt + s * z[k];
        v += kappa * (theta - w) * dt + xi * s * (rho * z[k] + rho_bar * z[k + 1]);
    }
    return exp(-rate) * larger(exp(x) - 100, 0);
}

double plain_libor(const double *p, const double *z)
{
    static const double strikes[] = {0.045, 0.05, 0.055};
    double rates[80];
    memcpy(rates, p, sizeof rates);
    for (int n = 0; n < 40; n++) {
        double u = 0;
        for (int i = n + 1; i < 80; i++) {
            const double lambda = p[80 + i - n - 1], c = 0.25 * lambda;
            u += c * rates[i] / (1 + 0.25 * rates[i]);
            rates[i] *= exp(c * u + 0.5 * lambda * (z[n] - c));
        }
    }
    double bond = 1, annuity = 0, value = 0;
    for (int k = 1; k <= 40; k++) {
        bond /= 1 + 0.25 * rates[39 + k];
        annuity += 0.25 * bond;
        for (int j = 0; j < 3 && (k == 4 || k == 8 || k == 20 || k == 28 || k == 40); j++)
            value += 100 * larger(1 - bond - strikes[j] * annuity, 0);
    }
    for (int i = 0; i < 40; i++)
        value /= 1 + 0.25 * rates[i];
    return value;
}

/* Inlined at each call, so that the compiler sees the loop and the function together. */
static inline __attribute__((always_inline)) void
each_item(const bench_problem *problem, double (*function)(const double *, const double *),
          int64_t width)
{
    const double *shared = problem->inputs[0].data, *items = problem->inputs[1].data;
    double *restrict values = problem->outputs[0].data;
    for (int64_t i = 0; i < problem->size.n; i++)
        values[i] = function(shared, items + i * width);
}

static bool run(bench_job *job)
{
    const bench_problem *problem = job->problem;
    if (problem->workload == BATCH_BLACK_SCHOLES)
        each_item(problem, black_scholes, 5);
    else if (problem->workload == BATCH_LJ13)
        each_item(problem, lj13, 39);
    else if (problem->workload == BATCH_HESTON)
        each_item(problem, heston, 256);
    else
        each_item(problem, plain_libor, 40);
    return true;
}

const bench_tool batch_plain = {.name = "plain", .layout = "right", .value_only = true, .run = run};
