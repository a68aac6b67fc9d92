/* The batch functions alone, in ordinary C, for one item. plain.c and kernels.cu call them whole;
 * simd.c calls their steps from loops over the items. */
#ifndef BATCH_FUNCTIONS_H
#define BATCH_FUNCTIONS_H

#include "workloads/autocall.h"

#include <math.h>

#ifdef __CUDACC__
#define PLAIN_FUNCTION static __device__ __forceinline__
#else
#define PLAIN_FUNCTION static inline __attribute__((always_inline))
#endif

typedef struct plain_item {
    const double *p; /* the shared row */
    const double *x; /* the item's first column */
    int64_t stride;  /* from one of its columns to the next */
    uint32_t index;  /* in the batch */
    int steps;
} plain_item;

/* As fmax and fmin, which are library calls unless the compiler may assume that there is no NaN. */
PLAIN_FUNCTION double larger(double a, double b)
{
    return a > b ? a : b;
}

PLAIN_FUNCTION double smaller(double a, double b)
{
    return a < b ? a : b;
}

/* The middle of the part of (0, 1) that the top 52 bits choose. */
PLAIN_FUNCTION double uniform_of(uint64_t bits)
{
    const union {
        uint64_t bits;
        double number;
    } from_one_to_two = {bits >> 12 | UINT64_C(0x3ff) << 52};
    return from_one_to_two.number - (1 - 0x1p-53);
}

/* The two uniform numbers behind an item's normal draws 2 * pair and 2 * pair + 1, by
 * Philox4x32-10, as docs/monte-carlo.md defines them. */
PLAIN_FUNCTION void draw_uniforms(uint32_t item, uint32_t pair, double *u, double *v)
{
    /* Each word is as wide as a product, so that vector code needs no shuffles. */
    const uint64_t low = UINT32_MAX;
    uint64_t a = item, b = 0, c = pair, d = 1U << 15;
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
    for (uint32_t round = 0; round < 10; round++) {
        const uint64_t left = a * 0xd2511f53U, right = c * 0xcd9e8d57U;
        const uint32_t keys[] = {STEPPED_SEED + round * 0x9e3779b9U, round * 0xbb67ae85U};
        a = right >> 32 ^ b ^ keys[0];
        c = left >> 32 ^ d ^ keys[1];
        b = right & low;
        d = left & low;
    }
    *u = uniform_of(b << 32 | a);
    *v = uniform_of(d << 32 | c);
}

PLAIN_FUNCTION void draw_normals(uint32_t item, uint32_t pair, double *z)
{
    double u, v, sine, cosine;
    draw_uniforms(item, pair, &u, &v);
#ifdef __CUDACC__
    sincospi(2 * v, &sine, &cosine);
#else
    sincos(2 * M_PI * v, &sine, &cosine);
#endif
    const double radius = sqrt(-2 * log(u));
    z[0] = radius * cosine;
    z[1] = radius * sine;
}

PLAIN_FUNCTION double normal_cdf(double x)
{
    return 0.5 * erfc(-M_SQRT1_2 * x);
}

PLAIN_FUNCTION double black_scholes_of(const double *x, int64_t stride)
{
    const double spot = x[0], strike = x[stride], maturity = x[2 * stride];
    const double rate = x[3 * stride], sigma = x[4 * stride];
    const double spread = sigma * sqrt(maturity);
    const double d = (log(spot / strike) + (rate + 0.5 * sigma * sigma) * maturity) / spread;
    return spot * normal_cdf(d) - strike * exp(-rate * maturity) * normal_cdf(d - spread);
}

PLAIN_FUNCTION double black_scholes(plain_item item)
{
    return black_scholes_of(item.x, item.stride);
}

PLAIN_FUNCTION double pair_energy(const double *a, const double *b, int64_t stride)
{
    const double dx = a[0] - b[0], dy = a[stride] - b[stride], dz = a[2 * stride] - b[2 * stride];
    const double r2 = dx * dx + dy * dy + dz * dz, s = 1 / (r2 * r2 * r2);
    return 4 * s * (s - 1);
}

PLAIN_FUNCTION double lj13(plain_item item)
{
    double energy = 0;
    for (int i = 0; i < 39; i += 3) {
        for (int j = i + 3; j < 39; j += 3)
            energy += pair_energy(item.x + i * item.stride, item.x + j * item.stride, item.stride);
    }
    return energy;
}

/* Moves the log price x and the variance v. `rho_bar` is the root of 1 - rho * rho. */
PLAIN_FUNCTION void heston_step(const double *p, double rho_bar, double dt, double z0, double z1,
                                double *x, double *v)
{
    const double kappa = p[2], theta = p[3], xi = p[4], rho = p[5], rate = p[6];
    const double w = larger(*v, 1e-8), s = sqrt(w * dt);
    *x += (rate - 0.5 * w) * dt + s * z0;
    *v += kappa * (theta - w) * dt + xi * s * (rho * z0 + rho_bar * z1);
}

PLAIN_FUNCTION double heston_payoff(const double *p, double x)
{
    return exp(-p[6]) * larger(exp(x) - 100, 0);
}

PLAIN_FUNCTION double heston(plain_item item)
{
    const double *p = item.p, *z = item.x, rho_bar = sqrt(1 - p[5] * p[5]);
    double x = log(p[0]), v = p[1];
    for (int k = 0; k < 256; k += 2)
        heston_step(p, rho_bar, 1.0 / 128, z[k * item.stride], z[(k + 1) * item.stride], &x, &v);
    return heston_payoff(p, x);
}

PLAIN_FUNCTION double heston_long(plain_item item)
{
    const double *p = item.p, rho_bar = sqrt(1 - p[5] * p[5]), dt = 1.0 / item.steps;
    double x = log(p[0]), v = p[1], z[2];
    for (int k = 0; k < item.steps; k++) {
        draw_normals(item.index, k, z);
        heston_step(p, rho_bar, dt, z[0], z[1], &x, &v);
    }
    return heston_payoff(p, x);
}

/* Moves one forward rate. `u` sums the drift terms of the rates so far. */
PLAIN_FUNCTION void libor_step(double lambda, double z, double *u, double *rate)
{
    const double c = 0.25 * lambda;
    *u += c * *rate / (1 + 0.25 * *rate);
    *rate *= exp(c * *u + 0.5 * lambda * (z - c));
}

/* Whether any swaptions run for k quarters. */
PLAIN_FUNCTION bool libor_is_maturity(int k)
{
    return k == 4 || k == 8 || k == 20 || k == 28 || k == 40;
}

/* The three swaptions of one maturity. */
PLAIN_FUNCTION double libor_swaptions(double bond, double annuity)
{
    return 100 * (larger(1 - bond - 0.045 * annuity, 0) + larger(1 - bond - 0.05 * annuity, 0) +
                  larger(1 - bond - 0.055 * annuity, 0));
}

PLAIN_FUNCTION double libor(plain_item item)
{
    double rates[80];
    for (int i = 0; i < 80; i++)
        rates[i] = item.p[i];
    for (int n = 0; n < 40; n++) {
        const double z = item.x[n * item.stride];
        double u = 0;
        for (int i = n + 1; i < 80; i++)
            libor_step(item.p[80 + i - n - 1], z, &u, &rates[i]);
    }
    double bond = 1, annuity = 0, value = 0;
    for (int k = 1; k <= 40; k++) {
        bond /= 1 + 0.25 * rates[39 + k];
        annuity += 0.25 * bond;
        if (libor_is_maturity(k))
            value += libor_swaptions(bond, annuity);
    }
    for (int i = 0; i < 40; i++)
        value /= 1 + 0.25 * rates[i];
    return value;
}

/* What all of autocall's paths share. */
typedef struct autocall_market {
    double factor[AUTOCALL_ASSETS][AUTOCALL_ASSETS]; /* of the correlations, by Cholesky */
    double rate, dt, root_dt;
    int strikes;
} autocall_market;

PLAIN_FUNCTION autocall_market autocall_market_of(const double *p, int steps, int strikes)
{
    const double *rho = p + AUTOCALL_CORRELATIONS, dt = AUTOCALL_YEARS / steps;
    const double l11 = sqrt(1 - rho[0] * rho[0]), l21 = (rho[2] - rho[0] * rho[1]) / l11;
    const double l22 = sqrt(1 - rho[1] * rho[1] - l21 * l21);
    const autocall_market market = {
        {{1, 0, 0}, {rho[0], l11, 0}, {rho[1], l21, l22}}, p[AUTOCALL_RATE], dt, sqrt(dt), strikes};
    return market;
}

/* An asset's log price x after a step with the three normals z0, z1 and z2. `time` is the step's
 * position among the rows of the table. */
PLAIN_FUNCTION double autocall_step(const double *p, const autocall_market *market, int asset,
                                    double time, double x, double z0, double z1, double z2)
{
    const int strikes = market->strikes;
    const double cells = strikes - 1, late = time - (int)time;
    const double position =
        smaller(larger((x + AUTOCALL_REACH) * (cells / (2 * AUTOCALL_REACH)), 0), cells);
    const int cell = (int)smaller(position, cells - 1);
    const int early = AUTOCALL_VOLATILITIES + (asset * AUTOCALL_TIMES + (int)time) * strikes + cell;
    const double low = p[early] + late * (p[early + strikes] - p[early]);
    const double high = p[early + 1] + late * (p[early + strikes + 1] - p[early + 1]);
    const double volatility = low + (position - cell) * (high - low);
    const double *row = market->factor[asset], shock = row[0] * z0 + row[1] * z1 + row[2] * z2;
    return x + (market->rate - 0.5 * volatility * volatility) * market->dt +
           volatility * market->root_dt * shock;
}

/* A smooth step, from 0 to 1, where the price passes the barrier. */
PLAIN_FUNCTION double autocall_above(double price, double barrier)
{
    return 1 / (1 + exp(100 * (barrier - price)));
}

PLAIN_FUNCTION double autocall_worst(double x0, double x1, double x2)
{
    return exp(smaller(x0, smaller(x1, x2)));
}

/* Calls a part of the note at time t, if the worst price is high enough. */
PLAIN_FUNCTION void autocall_call(double rate, double t, double worst, double *alive, double *value)
{
    const double called = *alive * autocall_above(worst, 1);
    *value += called * exp(-rate * t) * (1 + 0.08 * t);
    *alive -= called;
}

/* The present value of a note that was never called. */
PLAIN_FUNCTION double autocall_redemption(double rate, double worst)
{
    const double safe = autocall_above(worst, 0.6);
    return exp(-rate * AUTOCALL_YEARS) * (safe + (1 - safe) * worst);
}

PLAIN_FUNCTION double autocall_with(plain_item item, int strikes)
{
    const autocall_market market = autocall_market_of(item.p, item.steps, strikes);
    const int period = item.steps / AUTOCALL_OBSERVATIONS;
    const double rows_per_step = (AUTOCALL_TIMES - 1.0) / item.steps;
    double x[AUTOCALL_ASSETS], alive = 1, value = 0, worst = 0, z[4] = {0};
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++)
        x[asset] = log(item.p[AUTOCALL_SPOTS + asset]);
    for (int k = 0, observed = period; k < item.steps; k++) {
        /* An even step draws two pairs, and leaves the last normal for the next step. */
        if (k % 2 == 0) {
            draw_normals(item.index, 3 * k / 2, z);
            draw_normals(item.index, 3 * k / 2 + 1, z + 2);
        } else {
            z[0] = z[3];
            draw_normals(item.index, 3 * k / 2 + 1, z + 1);
        }
        for (int asset = 0; asset < AUTOCALL_ASSETS; asset++)
            x[asset] = autocall_step(item.p, &market, asset, k * rows_per_step, x[asset], z[0],
                                     z[1], z[2]);
        if (k + 1 == observed) {
            worst = autocall_worst(x[0], x[1], x[2]);
            autocall_call(market.rate, observed * market.dt, worst, &alive, &value);
            observed += period;
        }
    }
    return value + alive * autocall_redemption(market.rate, worst);
}

/* In each of these the number of strikes is a constant. */
PLAIN_FUNCTION double autocall(plain_item item)
{
    return autocall_with(item, 30);
}

PLAIN_FUNCTION double autocall_8(plain_item item)
{
    return autocall_with(item, 8);
}

PLAIN_FUNCTION double autocall_100(plain_item item)
{
    return autocall_with(item, 100);
}

/* One hidden unit's share of the force, from its six weights. Column k of the state is at
 * y[k * stride]. */
PLAIN_FUNCTION double rollout_unit(const double *w, const double *y, int64_t stride)
{
    return w[5] * tanh(w[0] * y[0] + w[1] * y[stride] + w[2] * y[2 * stride] +
                       w[3] * y[3 * stride] + w[4]);
}

/* Moves the cart-pole, whose angle has the sine s and the cosine c. Returns the step's cost. */
PLAIN_FUNCTION double rollout_step(double force, double s, double c, double *y, int64_t stride)
{
    double *x = y, *v = y + stride, *angle = y + 2 * stride, *spin = y + 3 * stride;
    const double a = (force + 0.1 * s * (0.5 * *spin * *spin + 9.81 * c)) / (1 + 0.1 * s * s);
    *v += 0.01 * a;
    *spin += 0.02 * (-9.81 * s - a * c);
    *x += 0.01 * *v;
    *angle += 0.01 * *spin;
    return *x * *x + *angle * *angle;
}

PLAIN_FUNCTION double rollout(plain_item item)
{
    double y[4], cost = 0;
    for (int i = 0; i < 4; i++)
        y[i] = item.x[i * item.stride];
    for (int k = 0; k < item.steps; k++) {
        double force = item.p[96], sine, cosine;
        for (int j = 0; j < 96; j += 6)
            force += rollout_unit(item.p + j, y, 1);
        sincos(y[2], &sine, &cosine);
        cost += rollout_step(force, sine, cosine, y, 1);
    }
    return cost;
}

/* Tries a step of size `next` from the position a and the velocity b at time t, and chooses the
 * next size. At time 5 it changes nothing but that size. Without a branch, a rejected step moves by
 * 0; gcc would turn a comparison back into a branch, and not vectorise a loop around that. */
PLAIN_FUNCTION void adaptive_step(bool may_branch, double damping, double *a, double *b, double *t,
                                  double *next)
{
    const double h = smaller(*next, 5 - *t);
    const double p1 = damping * *b * (1 - *a * *a) - *a, a1 = *a + h * *b, q0 = *b + h * p1;
    const double q1 = damping * q0 * (1 - a1 * a1) - a1;
    const double error = h * (fabs(q0 - *b) + fabs(q1 - p1));
    if (!may_branch || error < 0.01) {
        const double taken = may_branch ? h : 0.5 * (h - copysign(h, error - 0.01));
        *t += taken;
        *a += 0.5 * taken * (*b + q0);
        *b += 0.5 * taken * (p1 + q1);
    }
    *next = h * smaller(2, 0.9 * sqrt(0.01 / (error + 1e-30)));
}

PLAIN_FUNCTION double adaptive(plain_item item)
{
    const double damping = 3 * item.x[item.stride];
    double a = item.x[0], b = 0, t = 0, h = 0.05;
    while (t < 5)
        adaptive_step(true, damping, &a, &b, &t, &h);
    return a;
}

/* Calls X(number, function) for each workload. */
#define EACH_BATCH_FUNCTION(X)                                                                     \
    X(BATCH_BLACK_SCHOLES, black_scholes)                                                          \
    X(BATCH_LJ13, lj13)                                                                            \
    X(BATCH_HESTON, heston)                                                                        \
    X(BATCH_LIBOR, libor)                                                                          \
    X(BATCH_AUTOCALL, autocall)                                                                    \
    X(BATCH_AUTOCALL_8, autocall_8)                                                                \
    X(BATCH_AUTOCALL_100, autocall_100)                                                            \
    X(BATCH_HESTON_LONG, heston_long)                                                              \
    X(BATCH_ROLLOUT, rollout)                                                                      \
    X(BATCH_ADAPTIVE, adaptive)

#endif
