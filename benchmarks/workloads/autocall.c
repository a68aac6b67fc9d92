#include "workloads/autocall.h"

#include <math.h>
#include <string.h>

static const double barrier_width = 0.01;

static double knot(int strike, int strikes)
{
    return AUTOCALL_REACH * (2.0 * strike / (strikes - 1) - 1);
}

void autocall_fill(double *p, size_t width)
{
    const int strikes = autocall_strikes(width);
    memcpy(p, (double[]){1.01, 0.98, 1.03, 0.5, 0.3, 0.4, 0.03}, AUTOCALL_VOLATILITIES * sizeof *p);
    double *volatility = p + AUTOCALL_VOLATILITIES;
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++) {
        for (int time = 0; time < AUTOCALL_TIMES; time++) {
            for (int strike = 0; strike < strikes; strike++) {
                const double x = knot(strike, strikes);
                *volatility++ = 0.2 + 0.02 * asset - 0.08 * x + 0.06 * x * x + 0.003 * time;
            }
        }
    }
}

/* The lower triangle of the Cholesky factor of the correlations. */
static void cholesky(const ad_real *p, ad_real factor[AUTOCALL_ASSETS][AUTOCALL_ASSETS])
{
    const ad_real *rho = p + AUTOCALL_CORRELATIONS;
    factor[0][0] = ad_const(1);
    factor[1][0] = rho[0];
    factor[1][1] = ad_sqrt(ad_sub(1, ad_mul(rho[0], rho[0])));
    factor[2][0] = rho[1];
    factor[2][1] = ad_div(ad_sub(rho[2], ad_mul(rho[0], rho[1])), factor[1][1]);
    factor[2][2] = ad_sqrt(ad_sub(1, ad_squared_norm(factor[2], 2)));
}

/* A log price after one step with this volatility and this correlated normal. */
static ad_real advance(const ad_real *p, int64_t steps, ad_real x, ad_real volatility,
                       ad_real shock)
{
    const double dt = AUTOCALL_YEARS / (double)steps;
    const ad_real drift = ad_sub(p[AUTOCALL_RATE], ad_mul(0.5, ad_mul(volatility, volatility)));
    return ad_add(x, ad_add(ad_mul(drift, dt), ad_mul(ad_mul(volatility, sqrt(dt)), shock)));
}

static ad_real worst_price(const ad_real *state)
{
    return ad_exp(ad_fmin(state[0], ad_fmin(state[1], state[2])));
}

/* Pays the part of the note that is called at time t. */
static void observe(const ad_real *p, ad_real t, ad_real *state)
{
    const ad_real called = ad_smooth_step(ad_sub(worst_price(state), 1), barrier_width);
    const ad_real discount = ad_exp(ad_mul(p[AUTOCALL_RATE], ad_neg(t)));
    state[AUTOCALL_VALUE] = ad_fma(ad_mul(state[AUTOCALL_ALIVE], discount),
                                   ad_mul(called, ad_fma(0.08, t, 1)), state[AUTOCALL_VALUE]);
    state[AUTOCALL_ALIVE] = ad_mul(state[AUTOCALL_ALIVE], ad_sub(1, called));
}

static void start(const ad_real *p, ad_real *state)
{
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++)
        state[asset] = ad_log(p[AUTOCALL_SPOTS + asset]);
    state[AUTOCALL_ALIVE] = ad_const(1);
    state[AUTOCALL_VALUE] = ad_const(0);
}

/* The note's value, with the redemption of the part that was never called. */
static ad_real finish(const ad_real *p, const ad_real *state)
{
    const ad_real worst = worst_price(state);
    const ad_real safe = ad_smooth_step(ad_sub(worst, 0.6), barrier_width);
    const ad_real discount = ad_exp(ad_mul(p[AUTOCALL_RATE], -AUTOCALL_YEARS));
    return ad_fma(ad_mul(state[AUTOCALL_ALIVE], discount), ad_fma(ad_sub(1, safe), worst, safe),
                  state[AUTOCALL_VALUE]);
}

/* Each step interpolates a whole row of each table in time, and then that row in the log price. */
ad_real autocall_in_c(stepped_path *path)
{
    const ad_real *p = path->shared;
    const int64_t steps = path->steps;
    const int strikes = autocall_strikes(path->shared_width);
    ad_real state[AUTOCALL_STATE], factor[AUTOCALL_ASSETS][AUTOCALL_ASSETS], z[AUTOCALL_ASSETS];
    ad_real knots[AUTOCALL_MOST_STRIKES], row[AUTOCALL_MOST_STRIKES];
    start(p, state);
    cholesky(p, factor);
    for (int j = 0; j < strikes; j++)
        knots[j] = ad_const(knot(j, strikes));
    for (int64_t k = 0; k < steps; k++) {
        const double position = (double)k / (double)steps * (AUTOCALL_TIMES - 1);
        const int64_t time = (int64_t)position;
        for (int64_t asset = 0; asset < AUTOCALL_ASSETS; asset++) {
            const ad_real *early =
                p + AUTOCALL_VOLATILITIES + (asset * AUTOCALL_TIMES + time) * strikes;
            const ad_real *late = early + strikes;
            for (int j = 0; j < strikes; j++)
                row[j] = ad_fma(position - (double)time, ad_sub(late[j], early[j]), early[j]);
            z[asset] = ad_random_normal(AUTOCALL_ASSETS * k + asset);
            const ad_real volatility = ad_interpolate(state[asset], knots, row, (size_t)strikes);
            const ad_real shock = ad_dot(factor[asset], z, (size_t)asset + 1);
            state[asset] = advance(p, steps, state[asset], volatility, shock);
        }
        if (autocall_is_observed(k, steps))
            observe(p, ad_const(AUTOCALL_YEARS * (double)(k + 1) / (double)steps), state);
    }
    return finish(p, state);
}

/* What the bodies of the loop calls share. */
typedef struct market {
    const stepped_path *path;
    int strikes;
    ad_real factor[AUTOCALL_ASSETS][AUTOCALL_ASSETS];
    ad_table *volatilities;
} market;

/* The volatility at one strike, a fraction `late` of the way from its entry to the next row's. */
static ad_real between_rows(const market *m, ad_real entry, ad_real late)
{
    const ad_real early = ad_table_get(m->volatilities, entry);
    const ad_real next = ad_table_get(m->volatilities, ad_add(entry, m->strikes));
    return ad_fma(late, ad_sub(next, early), early);
}

/* It finds the cell by arithmetic, as the plain function does. */
static void step(ad_real k, ad_real *x, void *user)
{
    const market *m = user;
    const double cells = m->strikes - 1;
    const ad_real position = ad_mul(k, (AUTOCALL_TIMES - 1.0) / (double)m->path->steps);
    const ad_real time = ad_fmin(ad_floor(position), AUTOCALL_TIMES - 2);
    const ad_real late = ad_sub(position, time);
    ad_real z[AUTOCALL_ASSETS];
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++) {
        const ad_real scaled =
            ad_mul(ad_add(x[asset], AUTOCALL_REACH), cells / (2 * AUTOCALL_REACH));
        const ad_real inside = ad_fmin(ad_fmax(scaled, 0), cells);
        const ad_real cell = ad_fmin(ad_floor(inside), cells - 1);
        const ad_real entry = ad_fma(ad_add(time, asset * AUTOCALL_TIMES), m->strikes, cell);
        const ad_real low = between_rows(m, entry, late);
        const ad_real high = between_rows(m, ad_add(entry, 1), late);
        const ad_real volatility = ad_fma(ad_sub(inside, cell), ad_sub(high, low), low);
        z[asset] = ad_random_normal(ad_fma(AUTOCALL_ASSETS, k, asset));
        const ad_real shock = ad_dot(m->factor[asset], z, (size_t)asset + 1);
        x[asset] = advance(m->path->shared, m->path->steps, x[asset], volatility, shock);
    }
}

/* The steps up to an observation, and that observation. */
static void period(ad_real number, ad_real *state, void *user)
{
    const market *m = user;
    const double length = (double)m->path->steps / AUTOCALL_OBSERVATIONS;
    const ad_real next = ad_add(number, 1);
    ad_for(ad_mul(number, length), ad_mul(next, length), state, AUTOCALL_ASSETS, step, user);
    observe(m->path->shared, ad_mul(next, AUTOCALL_YEARS / AUTOCALL_OBSERVATIONS), state);
}

ad_real autocall_by_calls(stepped_path *path)
{
    const ad_real *p = path->shared;
    market m = {.path = path, .strikes = autocall_strikes(path->shared_width)};
    ad_real state[AUTOCALL_STATE];
    start(p, state);
    cholesky(p, m.factor);
    ad_table_new(p + AUTOCALL_VOLATILITIES, path->shared_width - AUTOCALL_VOLATILITIES,
                 &m.volatilities);
    ad_for(0, AUTOCALL_OBSERVATIONS, state, AUTOCALL_STATE, period, &m);
    ad_table_free(m.volatilities);
    return finish(p, state);
}
