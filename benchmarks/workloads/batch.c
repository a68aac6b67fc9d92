#include "batch.h"

#include "random.h"

#include <string.h>

static void fill_nothing(double *shared)
{
    (void)shared;
}

/* A European call. x = (spot, strike, maturity, rate, volatility). */
static ad_real black_scholes(const ad_real *shared, const ad_real *x)
{
    (void)shared;
    const ad_real spot = x[0], strike = x[1], maturity = x[2], rate = x[3], sigma = x[4];
    const ad_real spread = ad_mul(sigma, ad_sqrt(maturity));
    const ad_real drift = ad_mul(ad_add(rate, ad_mul(0.5, ad_mul(sigma, sigma))), maturity);
    const ad_real d = ad_div(ad_add(ad_log(ad_div(spot, strike)), drift), spread);
    const ad_real discounted = ad_mul(strike, ad_exp(ad_neg(ad_mul(rate, maturity))));
    return ad_sub(ad_mul(spot, ad_normcdf(d)), ad_mul(discounted, ad_normcdf(ad_sub(d, spread))));
}

static void fill_option(uint64_t index, double *x)
{
    static const double low[] = {80, 80, 0.1, 0, 0.1}, high[] = {120, 120, 2.1, 0.05, 0.5};
    for (int k = 0; k < 5; k++)
        x[k] = low[k] + (high[k] - low[k]) * random_uniform(index, k);
}

/* The Lennard-Jones energy of thirteen atoms. */
static ad_real lj13(const ad_real *shared, const ad_real *x)
{
    (void)shared;
    ad_real energy = ad_const(0);
    for (size_t i = 0; i < 13; i++) {
        for (size_t j = i + 1; j < 13; j++) {
            const ad_real dx = ad_sub(x[3 * i], x[3 * j]);
            const ad_real dy = ad_sub(x[3 * i + 1], x[3 * j + 1]);
            const ad_real dz = ad_sub(x[3 * i + 2], x[3 * j + 2]);
            const ad_real r2 = ad_add(ad_add(ad_mul(dx, dx), ad_mul(dy, dy)), ad_mul(dz, dz));
            const ad_real s = ad_div(1, ad_mul(ad_mul(r2, r2), r2));
            energy = ad_add(energy, ad_mul(ad_mul(4, s), ad_sub(s, 1)));
        }
    }
    return energy;
}

static void fill_atoms(uint64_t index, double *x)
{
    for (int atom = 0; atom < 13; atom++) {
        const int cell[] = {atom % 3, atom / 3 % 3, atom / 9};
        for (int k = 0; k < 3; k++)
            x[3 * atom + k] = 1.1 * cell[k] + 0.2 * random_uniform(index, 3 * atom + k);
    }
}

/* A call on one Euler path of the Heston model. p = (S, v, kappa, theta, xi, rho, r). */
static ad_real heston(const ad_real *p, const ad_real *z)
{
    const double dt = 1.0 / 128;
    const ad_real kappa = p[2], theta = p[3], xi = p[4], rho = p[5], rate = p[6];
    const ad_real rho_bar = ad_sqrt(ad_sub(1, ad_mul(rho, rho)));
    ad_real x = ad_log(p[0]), v = p[1];
    for (size_t k = 0; k < 128; k++) {
        const ad_real w = ad_fmax(v, 1e-8), s = ad_sqrt(ad_mul(w, dt));
        const ad_real drift = ad_mul(ad_sub(rate, ad_mul(0.5, w)), dt);
        const ad_real pull = ad_mul(ad_mul(kappa, ad_sub(theta, w)), dt);
        const ad_real shock = ad_add(ad_mul(rho, z[2 * k]), ad_mul(rho_bar, z[2 * k + 1]));
        x = ad_add(x, ad_add(drift, ad_mul(s, z[2 * k])));
        v = ad_add(v, ad_add(pull, ad_mul(ad_mul(xi, s), shock)));
    }
    return ad_mul(ad_exp(ad_neg(rate)), ad_fmax(ad_sub(ad_exp(x), 100), 0));
}

static void fill_heston_parameters(double *p)
{
    memcpy(p, (double[]){100, 0.04, 1.5, 0.04, 0.3, -0.7, 0.02}, 7 * sizeof *p);
}

static void fill_heston_normals(uint64_t index, double *z)
{
    for (int k = 0; k < 256; k++)
        z[k] = random_normal(index, k);
}

/* What one unit grows to in a quarter. */
static ad_real growth(ad_real rate)
{
    return ad_add(1, ad_mul(0.25, rate));
}

static ad_real swaption_portfolio(const ad_real *rates)
{
    static const double strikes[] = {0.045, 0.05, 0.055};
    ad_real bond = ad_const(1), annuity = ad_const(0), value = ad_const(0);
    for (int k = 1; k <= 40; k++) {
        bond = ad_div(bond, growth(rates[39 + k]));
        annuity = ad_add(annuity, ad_mul(0.25, bond));
        if (k != 4 && k != 8 && k != 20 && k != 28 && k != 40)
            continue;
        for (int j = 0; j < 3; j++) {
            const ad_real swap = ad_sub(ad_sub(1, bond), ad_mul(strikes[j], annuity));
            value = ad_add(value, ad_mul(100, ad_fmax(swap, 0)));
        }
    }
    for (int i = 0; i < 40; i++)
        value = ad_div(value, growth(rates[i]));
    return value;
}

/* One path of the LIBOR market model, after Giles and Glasserman. p is 80
 * forward rates, then 80 volatilities. */
static ad_real libor(const ad_real *p, const ad_real *z)
{
    ad_real rates[80];
    memcpy(rates, p, sizeof rates);
    for (int n = 0; n < 40; n++) {
        ad_real u = ad_const(0);
        for (int i = n + 1; i < 80; i++) {
            const ad_real lambda = p[80 + i - n - 1], c = ad_mul(0.25, lambda);
            u = ad_add(u, ad_div(ad_mul(c, rates[i]), growth(rates[i])));
            const ad_real shock = ad_mul(0.5, ad_mul(lambda, ad_sub(z[n], c)));
            rates[i] = ad_mul(rates[i], ad_exp(ad_add(ad_mul(c, u), shock)));
        }
    }
    return swaption_portfolio(rates);
}

static void fill_libor_parameters(double *p)
{
    for (int i = 0; i < 80; i++) {
        p[i] = 0.05;
        p[80 + i] = 0.2;
    }
}

static void fill_libor_normals(uint64_t index, double *z)
{
    for (int k = 0; k < 40; k++)
        z[k] = random_normal(index, k);
}

const batch_workload batch_workloads[BATCH_WORKLOADS] = {
    {"black_scholes", 0, 5, true, black_scholes, fill_nothing, fill_option},
    {"lj13", 0, 39, true, lj13, fill_nothing, fill_atoms},
    {"heston", 7, 256, false, heston, fill_heston_parameters, fill_heston_normals},
    {"libor", 160, 40, false, libor, fill_libor_parameters, fill_libor_normals},
};

ad_status batch_workload_compile_on(const batch_workload *workload, ad_tape *tape,
                                    ad_program **program)
{
    const size_t shared = workload->shared_width, width = workload->item_width;
    double values[BATCH_MAX_SHARED + BATCH_MAX_ITEM];
    ad_real inputs[BATCH_MAX_SHARED + BATCH_MAX_ITEM] = {0};
    workload->fill_shared(values);
    workload->fill_item(0, values + shared);

    ad_status status = ad_tape_begin(tape);
    if (status != AD_OK)
        return status;
    ad_inputs(inputs, values, shared + width);
    const ad_real result = workload->record(inputs, inputs + shared);
    status = ad_tape_end(tape);
    if (status != AD_OK)
        return status;

    const ad_span arguments[] = {{inputs, shared}, {inputs + shared, width}};
    const size_t first = shared ? 0 : 1;
    return ad_compile(tape, arguments + first, 2 - first, AD_SPANS({&result, 1}), NULL, program);
}

ad_status batch_workload_compile(const batch_workload *workload, ad_program **program)
{
    *program = NULL;
    ad_tape *tape = ad_tape_new();
    if (!tape)
        return AD_ERROR_MEMORY;
    const ad_status status = batch_workload_compile_on(workload, tape, program);
    ad_tape_free(tape);
    return status;
}
