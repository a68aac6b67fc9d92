#include "workloads/autocall.h"

#include <math.h>
#include <string.h>

static const double barrier_width = 0.01;

static double knot(int strike)
{
    return AUTOCALL_REACH * (2.0 * strike / (AUTOCALL_STRIKES - 1) - 1);
}

static void fill_parameters(double *p)
{
    memcpy(p, (double[]){1.01, 0.98, 1.03, 0.5, 0.3, 0.4, 0.03}, AUTOCALL_VOLATILITIES * sizeof *p);
    double *volatility = p + AUTOCALL_VOLATILITIES;
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++) {
        for (int time = 0; time < AUTOCALL_TIMES; time++) {
            for (int strike = 0; strike < AUTOCALL_STRIKES; strike++) {
                const double x = knot(strike);
                *volatility++ = 0.2 + 0.02 * asset - 0.08 * x + 0.06 * x * x + 0.003 * time;
            }
        }
    }
}

void autocall_cholesky(const ad_real *p, ad_real factor[AUTOCALL_ASSETS][AUTOCALL_ASSETS])
{
    const ad_real *rho = p + AUTOCALL_CORRELATIONS;
    factor[0][0] = ad_const(1);
    factor[1][0] = rho[0];
    factor[1][1] = ad_sqrt(ad_sub(1, ad_mul(rho[0], rho[0])));
    factor[2][0] = rho[1];
    factor[2][1] = ad_div(ad_sub(rho[2], ad_mul(rho[0], rho[1])), factor[1][1]);
    factor[2][2] = ad_sqrt(ad_sub(1, ad_squared_norm(factor[2], 2)));
}

ad_real autocall_advance(const ad_real *p, int64_t steps, ad_real x, ad_real volatility,
                         ad_real shock)
{
    const double dt = AUTOCALL_YEARS / (double)steps;
    const ad_real drift = ad_sub(p[AUTOCALL_RATE], ad_mul(0.5, ad_mul(volatility, volatility)));
    return ad_add(x, ad_add(ad_mul(drift, dt), ad_mul(ad_mul(volatility, sqrt(dt)), shock)));
}

void autocall_observe(const ad_real *p, int64_t k, int64_t steps, ad_real *state)
{
    const double t = AUTOCALL_YEARS * (double)(k + 1) / (double)steps;
    const ad_real worst = ad_exp(ad_fmin(state[0], ad_fmin(state[1], state[2])));
    const ad_real called = ad_smooth_step(ad_sub(worst, 1), barrier_width);
    const ad_real survives = ad_sub(1, called);
    ad_real payment = ad_mul(called, 1 + 0.08 * t);
    if (k + 1 == steps) {
        const ad_real safe = ad_smooth_step(ad_sub(worst, 0.6), barrier_width);
        payment = ad_fma(survives, ad_fma(ad_sub(1, safe), worst, safe), payment);
    }
    const ad_real weight = ad_mul(state[AUTOCALL_ALIVE], ad_exp(ad_mul(p[AUTOCALL_RATE], -t)));
    state[AUTOCALL_VALUE] = ad_fma(weight, payment, state[AUTOCALL_VALUE]);
    state[AUTOCALL_ALIVE] = ad_mul(state[AUTOCALL_ALIVE], survives);
}

static void start(const ad_real *p, const ad_real *item, ad_real *state)
{
    (void)item;
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++)
        state[asset] = ad_log(p[AUTOCALL_SPOTS + asset]);
    state[AUTOCALL_ALIVE] = ad_const(1);
    state[AUTOCALL_VALUE] = ad_const(0);
}

/* ad_compile merges the Cholesky factors of all the steps into one. */
static void step(const ad_real *p, int64_t k, int64_t steps, ad_real *state)
{
    const double position = (double)k / (double)steps * (AUTOCALL_TIMES - 1);
    const int64_t time = (int64_t)position;
    ad_real factor[AUTOCALL_ASSETS][AUTOCALL_ASSETS], z[AUTOCALL_ASSETS];
    autocall_cholesky(p, factor);
    for (int64_t asset = 0; asset < AUTOCALL_ASSETS; asset++) {
        const ad_real *early =
            p + AUTOCALL_VOLATILITIES + (asset * AUTOCALL_TIMES + time) * AUTOCALL_STRIKES;
        const ad_real *late = early + AUTOCALL_STRIKES;
        ad_real knots[AUTOCALL_STRIKES], row[AUTOCALL_STRIKES];
        for (int j = 0; j < AUTOCALL_STRIKES; j++) {
            knots[j] = ad_const(knot(j));
            row[j] = ad_fma(position - (double)time, ad_sub(late[j], early[j]), early[j]);
        }
        z[asset] = ad_random_normal(AUTOCALL_ASSETS * k + asset);
        const ad_real volatility = ad_interpolate(state[asset], knots, row, AUTOCALL_STRIKES);
        const ad_real shock = ad_dot(factor[asset], z, (size_t)asset + 1);
        state[asset] = autocall_advance(p, steps, state[asset], volatility, shock);
    }
    if (autocall_is_observed(k, steps))
        autocall_observe(p, k, steps, state);
}

static ad_real finish(const ad_real *p, const ad_real *state)
{
    (void)p;
    return state[AUTOCALL_VALUE];
}

const stepped_workload autocall_workload = {.shared_width = AUTOCALL_PARAMETERS,
                                            .state_width = AUTOCALL_STATE,
                                            .fill_shared = fill_parameters,
                                            .start = start,
                                            .step = step,
                                            .finish = finish};
