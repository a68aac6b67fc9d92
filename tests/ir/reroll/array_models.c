/* Models with nested loops, and with arrays that are updated in place. */
#include "ir/reroll/models.h"

#include <string.h>

enum {
    UNITS = 8,
    WIDE = 48,
    LSTM_WEIGHTS = 4 * UNITS * (UNITS + 2),
    ODE_WEIGHTS = WIDE * (WIDE + 5),
    CELLS = 200
};

/* A recurrent network with long short-term memory, which reads one number in each step. */
static void lstm(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real h[UNITS + 2], c[UNITS], next[UNITS];
    for (int i = 0; i < UNITS; i++)
        h[i] = c[i] = ad_const(0);
    h[UNITS + 1] = ad_const(1);
    for (int t = 0; t < 60; t++) {
        h[UNITS] = z[t];
        for (size_t i = 0; i < UNITS; i++) {
            ad_real gates[4];
            for (size_t g = 0; g < 4; g++)
                gates[g] = ad_mul(0.3, ad_dot(p + (4 * i + g) * (UNITS + 2), h, UNITS + 2));
            c[i] = ad_add(ad_mul(ad_sigmoid(gates[0]), c[i]),
                          ad_mul(ad_sigmoid(gates[1]), ad_tanh(gates[2])));
            next[i] = ad_mul(ad_sigmoid(gates[3]), ad_tanh(c[i]));
        }
        memcpy(h, next, sizeof next);
    }
    y[0] = ad_sum(h, UNITS);
}

/* A differential equation whose slope is a network with two wide layers. */
static void neural_ode(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real x[2] = {z[0], z[1]};
    for (int t = 0; t < 20; t++) {
        const ad_real *w = p;
        ad_real first[WIDE], second[WIDE];
        for (int i = 0; i < WIDE; i++, w += 3)
            first[i] = ad_tanh(ad_sub(ad_dot(w, x, 2), w[2]));
        for (int i = 0; i < WIDE; i++, w += WIDE)
            second[i] = ad_tanh(ad_mul(0.03, ad_dot(w, first, WIDE)));
        for (int i = 0; i < 2; i++, w += WIDE)
            x[i] = ad_fma(-0.002, ad_dot(w, second, WIDE), x[i]);
    }
    y[0] = ad_mul(x[0], x[1]);
}

/* An American put on a binomial tree, whose rows get shorter. */
static void binomial_tree(const ad_real *p, const ad_real *z, ad_real *y)
{
    (void)z;
    ad_real values[101], prices[101];
    const ad_real up = ad_exp(ad_mul(p[0], 0.1)), chance = ad_fma(0.01, p[1], 0.49);
    for (int i = 0; i <= 100; i++) {
        prices[i] = ad_mul(p[2], ad_exp(ad_mul(p[0], 0.1 * (2 * i - 100))));
        values[i] = ad_fmax(ad_sub(0.5, prices[i]), 0);
    }
    for (int row = 99; row >= 0; row--)
        for (int i = 0; i <= row; i++) {
            const ad_real held =
                ad_add(ad_mul(chance, values[i + 1]), ad_mul(ad_sub(1, chance), values[i]));
            prices[i] = ad_mul(prices[i], up);
            values[i] = ad_fmax(ad_mul(0.9995, held), ad_sub(0.5, prices[i]));
        }
    y[0] = values[0];
}

/* Reaction and diffusion on a grid with fixed ends, of which all cells are results. */
static void diffuse(const ad_real *p, const ad_real *z, ad_real *u, int cells, int steps)
{
    ad_real next[CELLS];
    memcpy(u, z, (size_t)cells * sizeof *u);
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < cells - 1; i++) {
            const ad_real bend = ad_add(ad_sub(u[i - 1], ad_mul(2, u[i])), u[i + 1]);
            const ad_real reaction = ad_mul(ad_mul(p[1], u[i]), ad_sub(1, ad_mul(u[i], u[i])));
            next[i] = ad_add(u[i], ad_mul(0.1, ad_add(ad_mul(p[0], bend), reaction)));
        }
        memcpy(u + 1, next + 1, (size_t)(cells - 2) * sizeof *u);
    }
}

static void small_grid(const ad_real *p, const ad_real *z, ad_real *y)
{
    diffuse(p, z, y, 16, 200);
}

static void large_grid(const ad_real *p, const ad_real *z, ad_real *y)
{
    diffuse(p, z, y, CELLS, 40);
}

/* Implicit steps, each of which solves a tridiagonal system by a sweep up and a sweep down. */
static void implicit_grid(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real u[40], upper[40];
    memcpy(u, z, sizeof u);
    for (int t = 0; t < 50; t++) {
        const ad_real a = ad_mul(p[0], 1 + 0.01 * t), diagonal = ad_fma(2, a, 1);
        upper[0] = ad_div(a, diagonal);
        u[0] = ad_div(u[0], diagonal);
        for (int i = 1; i < 40; i++) {
            const ad_real pivot = ad_sub(diagonal, ad_mul(a, upper[i - 1]));
            upper[i] = ad_div(a, pivot);
            u[i] = ad_div(ad_fma(a, u[i - 1], u[i]), pivot);
        }
        for (int i = 38; i >= 0; i--)
            u[i] = ad_fma(upper[i], u[i + 1], u[i]);
    }
    y[0] = u[20];
}

static void long_dot(const ad_real *p, const ad_real *z, ad_real *y)
{
    y[0] = ad_dot(p, z, 10000);
}

/* Its expansion has several loops, one of which runs backwards. */
static void long_logsumexp(const ad_real *p, const ad_real *z, ad_real *y)
{
    y[0] = ad_mul(p[0], ad_logsumexp(z, 3000));
}

/* A logistic regression whose features are constants. Half of them are 0 or 1, and so are folded.
 */
static void regression(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real loss = ad_const(0);
    for (size_t row = 0; row < 800; row++) {
        ad_real score = z[0];
        for (size_t k = 0; k < 8; k++) {
            const double feature = scattered(8 * row + k);
            score = ad_add(score, ad_mul(p[k], k % 2 ? feature > 0 : feature));
        }
        loss = ad_add(loss, ad_softplus(ad_mul(score, scattered(row + 9000) > 0 ? 1 : -1)));
    }
    y[0] = loss;
}

/* The residuals of a fit, which are all results. */
static void residuals(const ad_real *p, const ad_real *z, ad_real *y)
{
    for (int k = 0; k < 2000; k++)
        y[k] = ad_sub(ad_mul(p[0], ad_exp(ad_mul(p[1], -0.001 * (k + 1)))), z[k]);
}

/* The energy of all pairs of 60 points in a plane. */
static void pairs(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real energy = ad_const(0);
    for (size_t i = 0; i < 60; i++)
        for (size_t j = 0; j < i; j++) {
            const ad_real dx = ad_sub(z[2 * i], z[2 * j]), dy = ad_sub(z[2 * i + 1], z[2 * j + 1]);
            const ad_real square = ad_add(ad_add(ad_mul(dx, dx), ad_mul(dy, dy)), p[0]);
            energy = ad_add(energy, ad_div(1, ad_sqrt(square)));
        }
    y[0] = energy;
}

/* A product of two matrices, which is read by columns and by rows. */
static void matrix_product(const ad_real *p, const ad_real *z, ad_real *y)
{
    for (int i = 0; i < 24; i++)
        for (int j = 0; j < 24; j++) {
            y[24 * i + j] = ad_const(0);
            for (int k = 0; k < 24; k++)
                y[24 * i + j] = ad_add(y[24 * i + j], ad_mul(p[24 * i + k], z[24 * k + j]));
        }
}

/* Twenty equal oscillators, so that nothing marks where a step begins. */
static void oscillators(const ad_real *p, const ad_real *z, ad_real *y)
{
    ad_real x[20], v[20];
    memcpy(x, z, sizeof x);
    memcpy(v, z + 20, sizeof v);
    for (int t = 0; t < 150; t++)
        for (int i = 0; i < 20; i++) {
            v[i] = ad_sub(v[i], ad_mul(p[0], ad_mul(0.05, ad_sin(x[i]))));
            x[i] = ad_fma(0.05, v[i], x[i]);
        }
    y[0] = ad_dot(x, v, 20);
}

const model array_models[] = {{"lstm", lstm, LSTM_WEIGHTS, 60, 1, 1200},
                              {"neural_ode", neural_ode, ODE_WEIGHTS, 2, 1, 1000},
                              {"binomial_tree", binomial_tree, 3, 0, 1, 1000},
                              {"small_grid", small_grid, 2, 16, 16, 400},
                              {"large_grid", large_grid, 2, CELLS, CELLS, 4000},
                              {"implicit_grid", implicit_grid, 1, 40, 1, 800},
                              {"long_dot", long_dot, 10000, 10000, 1, 30},
                              {"long_logsumexp", long_logsumexp, 1, 3000, 1, 300},
                              {"regression", regression, 8, 1, 1, 300},
                              {"residuals", residuals, 2, 2000, 2000, 60},
                              {"pairs", pairs, 1, 120, 1, 100},
                              {"matrix_product", matrix_product, 576, 576, 576, 500},
                              {"oscillators", oscillators, 1, 40, 1, 500},
                              {0}};
