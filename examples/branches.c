/* Payoffs that branch, in the Black-Scholes model.
 *
 * A barrier option is priced two ways: with ad_select, so that one program
 * serves every path, and with C's `if`, which needs a program per branch taken.
 * Then a digital option shows why a step must be smoothed to have a delta. */
#include <adtape.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    PATHS = 100000,
    MONTHS = 12
};

static const double spot = 100, strike = 100, barrier = 85, rate = 0.02, volatility = 0.2;
static double normals[PATHS][MONTHS];

static ad_real next_month(ad_real price, ad_real z)
{
    const double drift = (rate - volatility * volatility / 2) / MONTHS;
    return ad_mul(price, ad_exp(ad_add(drift, ad_mul(volatility / sqrt(MONTHS), z))));
}

static ad_real call(ad_real price)
{
    return ad_mul(exp(-rate), ad_fdim(price, strike));
}

/* A call that is void if any month ends below the barrier. In each model,
 * in[0] holds the spot and in[1] one path's normals. */
static void barrier_by_select(const ad_real *const *in, ad_real *const *out, void *user)
{
    (void)user;
    ad_real price = in[0][0], alive = ad_const(1);
    for (int k = 0; k < MONTHS; k++) {
        price = next_month(price, in[1][k]);
        alive = ad_and(alive, ad_ge(price, barrier));
    }
    out[0][0] = ad_select(alive, call(price), 0);
}

/* The same option. ad_is_lt records a guard, and the library calls this
 * function again for the paths that fail it. */
static void barrier_by_if(const ad_real *const *in, ad_real *const *out, void *user)
{
    (void)user;
    ad_real price = in[0][0];
    for (int k = 0; k < MONTHS; k++) {
        price = next_month(price, in[1][k]);
        if (ad_is_lt(price, barrier)) {
            out[0][0] = ad_const(0);
            return;
        }
    }
    out[0][0] = call(price);
}

/* Pays 1 above the strike. `user` points to the width of the step, 0 for a sharp one. */
static void digital(const ad_real *const *in, ad_real *const *out, void *user)
{
    const double width = *(const double *)user;
    ad_real price = in[0][0];
    for (int k = 0; k < MONTHS; k++)
        price = next_month(price, in[1][k]);
    ad_real excess = ad_sub(price, strike);
    out[0][0] = ad_mul(exp(-rate), width > 0 ? ad_smooth_step(excess, width) : ad_gt(excess, 0));
}

static void check(ad_status status)
{
    if (status != AD_OK) {
        fprintf(stderr, "branches: %s\n", ad_last_error());
        exit(1);
    }
}

typedef struct estimate {
    double price, delta;
    long long programs;
} estimate;

static estimate simulate(ad_model_function function, void *user)
{
    double start = spot, total, slope;
    ad_view *shared, *rows, *sum;
    check(ad_view_wrap(&(ad_view_spec){AD_SHAPE(1), .adjoint = true}, &start, &slope, &shared));
    check(ad_view_wrap(&(ad_view_spec){AD_SHAPE(PATHS, MONTHS)}, normals, NULL, &rows));
    check(ad_view_wrap(&(ad_view_spec){AD_SHAPE(1)}, &total, NULL, &sum));

    ad_model *model;
    ad_batch_report report = {0};
    check(ad_model_new(function, user, AD_WIDTHS(1, MONTHS), AD_WIDTHS(1), NULL, &model));
    check(ad_model_grad(model, AD_VIEWS(shared, rows), AD_VIEWS(sum),
                        &(ad_batch_options){.report = &report}));

    ad_model_free(model);
    ad_view_free(shared);
    ad_view_free(rows);
    ad_view_free(sum);
    return (estimate){total / PATHS, slope / PATHS, report.paths};
}

/* The barrier option on the same normals, without the library. */
static double plain_barrier_price(void)
{
    const double drift = (rate - volatility * volatility / 2) / MONTHS;
    double total = 0;
    for (int i = 0; i < PATHS; i++) {
        double price = spot;
        for (int k = 0; k < MONTHS && price >= barrier; k++)
            price *= exp(drift + volatility / sqrt(MONTHS) * normals[i][k]);
        total += exp(-rate) * fmax(price - strike, 0);
    }
    return total / PATHS;
}

static void draw_normals(void)
{
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < PATHS; i++) {
        for (int k = 0; k < MONTHS; k++) {
            const double radius = sqrt(-2 * log(1 - erand48(seed)));
            normals[i][k] = radius * cos(2 * M_PI * erand48(seed));
        }
    }
}

int main(void)
{
    draw_normals();

    const double plain = plain_barrier_price();
    const estimate selected = simulate(barrier_by_select, NULL);
    const estimate branched = simulate(barrier_by_if, NULL);
    printf("Down-and-out call     price  programs\n");
    printf("  with ad_select %10.6f %9lld\n", selected.price, selected.programs);
    printf("  with if        %10.6f %9lld\n", branched.price, branched.programs);
    printf("  in plain C     %10.6f\n\n", plain);
    bool right = fabs(selected.price / plain - 1) < 1e-10 && selected.programs == 1 &&
                 fabs(branched.price / plain - 1) < 1e-10 && branched.programs > 1;

    /* Each path's payoff is flat on both sides of the strike, so the mean of
     * their slopes is 0, though the mean payoff has a slope. A barrier hides part
     * of its delta in the same way. Smoothing trades a small bias for it. */
    const estimate sharp = simulate(digital, &(double){0});
    const estimate smooth = simulate(digital, &(double){1});
    const double d = (log(spot / strike) + rate) / volatility - volatility / 2;
    const double price = exp(-rate) * erfc(-d / sqrt(2)) / 2;
    const double delta = exp(-rate - d * d / 2) / (sqrt(2 * M_PI) * spot * volatility);
    printf("Digital call          price     delta\n");
    printf("  sharp step     %10.6f %9.6f\n", sharp.price, sharp.delta);
    printf("  ad_smooth_step %10.6f %9.6f\n", smooth.price, smooth.delta);
    printf("  closed form    %10.6f %9.6f\n\n", price, delta);
    right &= fabs(sharp.price / price - 1) < 0.02 && sharp.delta == 0 &&
             fabs(smooth.price / price - 1) < 0.02 && fabs(smooth.delta / delta - 1) < 0.04;

    puts(right ? "All as expected." : "MISMATCH.");
    return right ? 0 : 1;
}
