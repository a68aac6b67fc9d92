/* The batch functions with gradients in closed form or as adjoints written out, fast
 * enough to check every item of a GPU's batch. Each adds to `gradient`. */
#include "batch/family.h"
#include "workloads/batch.h"

#include <math.h>
#include <string.h>

/* The textbook Greeks. */
static double black_scholes(const double *shared, const double *x, double *gradient)
{
    (void)shared;
    const double spot = x[0], strike = x[1], maturity = x[2], rate = x[3], sigma = x[4];
    const double root = sqrt(maturity), discount = exp(-rate * maturity);
    const double middle = log(spot / (strike * discount)) / (sigma * root);
    const double upper = middle + sigma * root / 2, lower = middle - sigma * root / 2;
    const double delta = (1 + erf(upper / M_SQRT2)) / 2;
    const double exercise = discount * (1 + erf(lower / M_SQRT2)) / 2;
    const double density = spot * exp(-upper * upper / 2) / sqrt(2 * M_PI);
    gradient[0] += delta;
    gradient[1] -= exercise;
    gradient[2] += density * sigma / (2 * root) + rate * strike * exercise;
    gradient[3] += maturity * strike * exercise;
    gradient[4] += density * root;
    return spot * delta - strike * exercise;
}

/* Each atom's share of the energy, and minus the force on it. */
static double lj13(const double *shared, const double *x, double *gradient)
{
    (void)shared;
    double energy = 0;
    for (int i = 0; i < 39; i += 3) {
        for (int j = 0; j < 39; j += 3) {
            if (i == j)
                continue;
            const double gap[] = {x[i] - x[j], x[i + 1] - x[j + 1], x[i + 2] - x[j + 2]};
            const double inverse = 1 / (gap[0] * gap[0] + gap[1] * gap[1] + gap[2] * gap[2]);
            const double attraction = inverse * inverse * inverse;
            const double repulsion = attraction * attraction;
            energy += 2 * (repulsion - attraction);
            for (int k = 0; k < 3; k++)
                gradient[i + k] += (24 * attraction - 48 * repulsion) * inverse * gap[k];
        }
    }
    return energy;
}

static double heston(const double *p, const double *z, double *gradient)
{
    const double dt = 1.0 / 128, kappa = p[2], theta = p[3], xi = p[4], rho = p[5], rate = p[6];
    const double rho_bar = sqrt(1 - rho * rho), least = 1e-8;
    double v[129] = {p[1]}, growth = 0;
    for (size_t k = 0; k < 128; k++) {
        const double w = fmax(v[k], least), s = sqrt(w * dt);
        const double shock = rho * z[2 * k] + rho_bar * z[2 * k + 1];
        growth += s * z[2 * k] - w * dt / 2;
        v[k + 1] = v[k] + (kappa * (theta - w) * dt + xi * s * shock);
    }
    /* The discounted final price, which is also the adjoint of its logarithm. */
    const double asset = p[0] * exp(growth), strike = 100 * exp(-rate);
    if (asset <= strike)
        return 0;

    double v_adjoint = 0;
    for (size_t k = 128; k-- > 0;) {
        const double w = fmax(v[k], least), s = sqrt(w * dt);
        const double shock = rho * z[2 * k] + rho_bar * z[2 * k + 1];
        const double s_adjoint = asset * z[2 * k] + v_adjoint * xi * shock;
        gradient[2] += v_adjoint * (theta - w) * dt;
        gradient[3] += v_adjoint * kappa * dt;
        gradient[4] += v_adjoint * s * shock;
        gradient[5] += v_adjoint * xi * s * (z[2 * k] - rho / rho_bar * z[2 * k + 1]);
        if (v[k] > least)
            v_adjoint += s_adjoint * s / (2 * w) - (asset / 2 + v_adjoint * kappa) * dt;
    }
    gradient[0] += asset / p[0];
    gradient[1] += v_adjoint;
    gradient[6] += strike;
    return asset - strike;
}

/* The portfolio's value, and its slope for each final rate. It is a constant less
 * a weighted sum of the bond prices, once we know which swaptions are exercised. */
static double swaptions(const double *rates, double *slopes)
{
    static const int maturities[] = {4, 8, 20, 28, 40};
    double discount = 1, bonds[41] = {1}, weights[41] = {0}, value = 0;
    for (int k = 0; k < 40; k++) {
        discount *= 4 / (4 + rates[k]);
        bonds[k + 1] = bonds[k] * 4 / (4 + rates[40 + k]);
    }
    for (int option = 0; option < 15; option++) {
        const int maturity = maturities[option / 3];
        const double coupon = (0.045 + 0.005 * (option % 3)) / 4;
        double swap = 1 - bonds[maturity];
        for (int k = 1; k <= maturity; k++)
            swap -= coupon * bonds[k];
        if (swap <= 0)
            continue;
        value += 100 * discount * swap;
        for (int k = 1; k <= maturity; k++)
            weights[k] += 100 * discount * (coupon + (k == maturity));
    }
    double later = 0;
    for (int k = 40; k-- > 0;) {
        later += weights[k + 1] * bonds[k + 1];
        slopes[40 + k] = later / (4 + rates[40 + k]);
        slopes[k] = -value / (4 + rates[k]);
    }
    return value;
}

double reference_libor(const double *p, const double *z, double *gradient)
{
    double rates[41][80], drifts[40][80], adjoints[80];
    memcpy(rates[0], p, sizeof rates[0]);
    for (int n = 0; n < 40; n++) {
        memcpy(rates[n + 1], rates[n], sizeof rates[n]);
        double u = 0;
        for (int i = n + 1; i < 80; i++) {
            const double lambda = p[79 + i - n];
            drifts[n][i] = u += lambda * rates[n][i] / (4 + rates[n][i]);
            rates[n + 1][i] *= exp(lambda * (u / 4 + z[n] / 2 - lambda / 8));
        }
    }
    const double value = swaptions(rates[40], adjoints);
    for (int n = 40; n-- > 0;) {
        double u_adjoint = 0;
        for (int i = 79; i > n; i--) {
            const double lambda = p[79 + i - n], rate = rates[n][i], inverse = 1 / (4 + rate);
            const double exponent_adjoint = adjoints[i] * rates[n + 1][i];
            u_adjoint += exponent_adjoint * lambda / 4;
            gradient[79 + i - n] += exponent_adjoint * ((drifts[n][i] - lambda) / 4 + z[n] / 2) +
                                    u_adjoint * rate * inverse;
            adjoints[i] = exponent_adjoint / rate + 4 * u_adjoint * lambda * inverse * inverse;
        }
    }
    for (int i = 0; i < 80; i++)
        gradient[i] += adjoints[i];
    return value;
}

void batch_solve(const bench_problem *problem)
{
    static double (*const functions[BATCH_WORKLOADS])(const double *, const double *, double *) = {
        [BATCH_BLACK_SCHOLES] = black_scholes,
        [BATCH_LJ13] = lj13,
        [BATCH_HESTON] = heston,
        [BATCH_LIBOR] = reference_libor};
    const bool per_item = batch_workloads[problem->workload].item_differentiated;
    const bench_array *items = &problem->inputs[1];
    double sums[BATCH_MAX_SHARED] = {0};
#pragma omp parallel for reduction(+ : sums)
    for (int64_t i = 0; i < items->rows; i++) {
        const int64_t start = i * items->columns;
        problem->expected[0][i] =
            functions[problem->workload](problem->inputs[0].data, items->data + start,
                                         per_item ? problem->expected[2] + start : sums);
    }
    memcpy(problem->expected[1], sums, bench_length(&problem->outputs[1]) * sizeof *sums);
}
