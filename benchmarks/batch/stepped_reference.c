/* The stepped workloads with their derivatives written out, fast enough to check every item of a
 * GPU's batch. Each function returns an item's value, and adds to `gradient`. */
#include "batch/family.h"
#include "workloads/autocall.h"

#include <Random123/philox.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct reference_item {
    const double *p, *x; /* the shared row and the item's */
    int64_t index, steps;
    int64_t strikes; /* of autocall */
    double *history; /* room for HISTORY_WIDTH numbers a step */
} reference_item;

/* The rollout keeps the most: four inputs, sixteen units, a sine, a cosine and an acceleration. */
enum {
    HISTORY_WIDTH = 23
};

/* The normal draws 2 * pair and 2 * pair + 1, as docs/monte-carlo.md defines them. */
static void draw_pair(int64_t item, int64_t pair, double *z)
{
    const philox4x32_ctr_t counter = {
        {(uint32_t)item, (uint32_t)(item >> 32), (uint32_t)pair, 1 << 15}};
    const philox4x32_key_t key = {{STEPPED_SEED, 0}};
    const philox4x32_ctr_t words = philox4x32(counter, key);
    const double u = ((double)((int64_t)words.v[1] << 20 | words.v[0] >> 12) + 0.5) * 0x1p-52;
    const double v = ((double)((int64_t)words.v[3] << 20 | words.v[2] >> 12) + 0.5) * 0x1p-52;
    const double radius = sqrt(-2 * log(u));
    z[0] = radius * cos(2 * M_PI * v);
    z[1] = radius * sin(2 * M_PI * v);
}

/* A volatility, and where in the table it came from. */
typedef struct table_entry {
    double value, slope; /* the slope is for the log price */
    int64_t nodes[4];    /* the corners of the cell, as indices of p */
    double weights[4];
} table_entry;

static table_entry look_up(const reference_item *item, int64_t asset, int64_t k, double x)
{
    const int64_t cells = item->strikes - 1, ticks = k * (AUTOCALL_TIMES - 1);
    const double late = (double)(ticks % item->steps) / (double)item->steps;
    const double scale = (double)cells / (2 * AUTOCALL_REACH);
    const double inside = x < -AUTOCALL_REACH  ? -AUTOCALL_REACH
                          : x > AUTOCALL_REACH ? AUTOCALL_REACH
                                               : x;
    const double position = (inside + AUTOCALL_REACH) * scale;
    const int64_t cell = position < (double)cells ? (int64_t)position : cells - 1;
    const int64_t row = asset * AUTOCALL_TIMES + ticks / item->steps;
    const double high = position - (double)cell;
    table_entry entry = {0};
    for (int64_t corner = 0; corner < 4; corner++) {
        const int64_t later = corner / 2, higher = corner % 2;
        const int64_t node = AUTOCALL_VOLATILITIES + (row + later) * item->strikes + cell + higher;
        const double in_time = later ? late : 1 - late;
        entry.nodes[corner] = node;
        entry.weights[corner] = in_time * (higher ? high : 1 - high);
        entry.value += entry.weights[corner] * item->p[node];
        if (inside == x)
            entry.slope += in_time * (higher ? scale : -scale) * item->p[node];
    }
    return entry;
}

/* The note's value from the worst log price at each observation. It works backward, with `rest` as
 * the value of a note that is still alive. Writes the slope for each of those log prices. */
static double note_value(double rate, const double *worst, double *slopes, double *rate_slope)
{
    double rest = 0, rest_rate_slope = 0;
    for (int j = AUTOCALL_OBSERVATIONS; j-- > 0;) {
        const double t = AUTOCALL_YEARS * (j + 1) / AUTOCALL_OBSERVATIONS;
        const double price = exp(worst[j]), discount = exp(-rate * t);
        slopes[j] = 0;
        if (j == AUTOCALL_OBSERVATIONS - 1) {
            const double exposed = 1 / (1 + exp(100 * (price - 0.6)));
            rest = discount * (1 - exposed * (1 - price));
            rest_rate_slope = -t * rest;
            slopes[j] = discount * exposed * (1 + 100 * (1 - exposed) * (1 - price)) * price;
        }
        const double stays = 1 / (1 + exp(100 * (price - 1))), coupon = discount * (1 + 0.08 * t);
        for (int later = j; later < AUTOCALL_OBSERVATIONS; later++)
            slopes[later] *= stays;
        slopes[j] += (coupon - rest) * 100 * stays * (1 - stays) * price;
        rest = stays * rest + (1 - stays) * coupon;
        rest_rate_slope = stays * rest_rate_slope - (1 - stays) * t * coupon;
    }
    *rate_slope += rest_rate_slope;
    return rest;
}

static double autocall(const reference_item *item, double *gradient)
{
    const double *p = item->p, *rho = p + AUTOCALL_CORRELATIONS, rate = p[AUTOCALL_RATE];
    const double l11 = sqrt(1 - rho[0] * rho[0]), l21 = (rho[2] - rho[0] * rho[1]) / l11;
    const double l22 = sqrt(1 - rho[1] * rho[1] - l21 * l21);
    const double factor[3][3] = {{1, 0, 0}, {rho[0], l11, 0}, {rho[1], l21, l22}};
    const int64_t steps = item->steps, period = steps / AUTOCALL_OBSERVATIONS;
    const double dt = AUTOCALL_YEARS / (double)steps, root = sqrt(dt);
    double *z = item->history, *shocks = z + 3 * steps, *x = shocks + 3 * steps;
    for (int64_t pair = 0; pair < 3 * steps / 2; pair++)
        draw_pair(item->index, pair, z + 2 * pair);

    /* The assets move independently of each other, given the normals. */
    double worst[AUTOCALL_OBSERVATIONS], slopes[AUTOCALL_OBSERVATIONS];
    for (int64_t a = 0; a < 3; a++) {
        x[a] = log(p[AUTOCALL_SPOTS + a]);
        for (int64_t k = 0, i = a; k < steps; k++, i += 3) {
            const double *draws = z + 3 * k, sigma = look_up(item, a, k, x[i]).value;
            shocks[i] = root * (factor[a][0] * draws[0] + factor[a][1] * draws[1] +
                                factor[a][2] * draws[2]);
            x[i + 3] = x[i] + (rate - sigma * sigma / 2) * dt + sigma * shocks[i];
        }
    }
    for (int64_t j = 0; j < AUTOCALL_OBSERVATIONS; j++) {
        const double *observed = x + 3 * period * (j + 1);
        worst[j] = fmin(fmin(observed[0], observed[1]), observed[2]);
    }
    const double value = note_value(rate, worst, slopes, &gradient[AUTOCALL_RATE]);

    double factor_adjoint[3][3] = {{0}};
    for (int64_t a = 0; a < 3; a++) {
        double adjoint = 0;
        for (int64_t k = steps; k-- > 0;) {
            const int64_t i = 3 * k + a;
            if ((k + 1) % period == 0 && x[i + 3] == worst[k / period])
                adjoint += slopes[k / period];
            const table_entry sigma = look_up(item, a, k, x[i]);
            const double sigma_adjoint = adjoint * (shocks[i] - sigma.value * dt);
            for (int corner = 0; corner < 4; corner++)
                gradient[sigma.nodes[corner]] += sigma_adjoint * sigma.weights[corner];
            for (int64_t b = 0; b <= a; b++)
                factor_adjoint[a][b] += adjoint * sigma.value * root * z[3 * k + b];
            gradient[AUTOCALL_RATE] += adjoint * dt;
            adjoint += sigma_adjoint * sigma.slope;
        }
        gradient[AUTOCALL_SPOTS + a] += adjoint / p[AUTOCALL_SPOTS + a];
    }
    const double from_l22 = -factor_adjoint[2][2] / l22;
    const double from_l21 = (factor_adjoint[2][1] + from_l22 * l21) / l11;
    const double from_l11 = -(factor_adjoint[1][1] - from_l21 * l21) / l11;
    gradient[AUTOCALL_CORRELATIONS] += factor_adjoint[1][0] + from_l11 * rho[0] - from_l21 * rho[1];
    gradient[AUTOCALL_CORRELATIONS + 1] +=
        factor_adjoint[2][0] + from_l22 * rho[1] - from_l21 * rho[0];
    gradient[AUTOCALL_CORRELATIONS + 2] += from_l21;
    return value;
}

/* Forward mode, which keeps no history. The tangents are for p[1] to p[5]. */
static double heston_long(const reference_item *item, double *gradient)
{
    const double *p = item->p, kappa = p[2], theta = p[3], xi = p[4], rho = p[5];
    const double dt = 1 / (double)item->steps, rho_bar = sqrt(1 - rho * rho), least = 1e-8;
    double v = p[1], growth = 0, v_tangents[5] = {1}, growth_tangents[5] = {0};
    for (int64_t k = 0; k < item->steps; k++) {
        double z[2];
        draw_pair(item->index, k, z);
        const double w = v > least ? v : least, s = sqrt(w * dt);
        const double shock = rho * z[0] + rho_bar * z[1], s_slope = dt / (2 * s);
        const double growth_slope = v > least ? s_slope * z[0] - dt / 2 : 0;
        const double v_slope = v > least ? 1 - kappa * dt + xi * s_slope * shock : 1;
        const double direct[5] = {0, (theta - w) * dt, kappa * dt, s * shock,
                                  xi * s * (z[0] - rho / rho_bar * z[1])};
        for (int j = 0; j < 5; j++) {
            growth_tangents[j] += growth_slope * v_tangents[j];
            v_tangents[j] = v_slope * v_tangents[j] + direct[j];
        }
        growth += s * z[0] - w * dt / 2;
        v += kappa * (theta - w) * dt + xi * s * shock;
    }
    const double asset = p[0] * exp(growth), strike = 100 * exp(-p[6]);
    if (asset <= strike)
        return 0;
    gradient[0] += asset / p[0];
    for (int j = 0; j < 5; j++)
        gradient[1 + j] += asset * growth_tangents[j];
    gradient[6] += strike;
    return asset - strike;
}

typedef struct rollout_step {
    double state[4], units[16], sine, cosine, acceleration;
} rollout_step;

_Static_assert(sizeof(rollout_step) <= HISTORY_WIDTH * sizeof(double), "a step fits its history");

static double rollout(const reference_item *item, double *gradient)
{
    const double *p = item->p;
    rollout_step *history = (rollout_step *)item->history;
    double y[4], cost = 0;
    memcpy(y, item->x, sizeof y);
    for (rollout_step *step = history; step < history + item->steps; step++) {
        memcpy(step->state, y, sizeof y);
        double force = p[96];
        for (size_t j = 0; j < 16; j++) {
            const double *w = p + 6 * j;
            const double input = w[4] + w[0] * y[0] + w[1] * y[1] + w[2] * y[2] + w[3] * y[3];
            /* This is tanh, at a third of the cost of libm's. */
            step->units[j] = 1 - 2 / (1 + exp(2 * input));
            force += w[5] * step->units[j];
        }
        const double s = sin(y[2]), c = cos(y[2]);
        const double a = (force + s * (0.05 * y[3] * y[3] + 0.981 * c)) / (1 + 0.1 * s * s);
        step->sine = s;
        step->cosine = c;
        step->acceleration = a;
        y[1] += 0.01 * a;
        y[3] -= 0.02 * (9.81 * s + a * c);
        y[0] += 0.01 * y[1];
        y[2] += 0.01 * y[3];
        cost += y[0] * y[0] + y[2] * y[2];
    }

    double adjoint[4] = {0};
    const double *after = y;
    for (int64_t k = item->steps; k-- > 0; after = history[k].state) {
        const rollout_step *step = &history[k];
        const double s = step->sine, c = step->cosine, a = step->acceleration,
                     spin = step->state[3];
        adjoint[0] += 2 * after[0];
        adjoint[2] += 2 * after[2];
        adjoint[1] += 0.01 * adjoint[0];
        adjoint[3] += 0.01 * adjoint[2];
        const double force = (0.01 * adjoint[1] - 0.02 * c * adjoint[3]) / (1 + 0.1 * s * s);
        adjoint[2] += 0.02 * (a * s - 9.81 * c) * adjoint[3] +
                      force * (0.05 * spin * spin * c + 0.981 * (c * c - s * s) - 0.2 * a * s * c);
        adjoint[3] += force * 0.1 * s * spin;
        gradient[96] += force;
        for (size_t j = 0; j < 16; j++) {
            const double unit = step->units[j], input = force * p[6 * j + 5] * (1 - unit * unit);
            for (size_t i = 0; i < 4; i++) {
                gradient[6 * j + i] += input * step->state[i];
                adjoint[i] += input * p[6 * j + i];
            }
            gradient[6 * j + 4] += input;
            gradient[6 * j + 5] += force * unit;
        }
    }
    return cost;
}

/* Forward mode. A name that starts with d holds the tangents for the item's two columns. */
static double adaptive(const reference_item *item, double *gradient)
{
    const double m = 3 * item->x[1], dm[2] = {0, 3};
    double a = item->x[0], b = 0, t = 0, h = 0.05;
    double da[2] = {1, 0}, db[2] = {0}, dt[2] = {0}, dh[2] = {0};
    while (t < 5) {
        const bool last = h > 5 - t;
        h = last ? 5 - t : h;
        const double p = m * b * (1 - a * a) - a, a1 = a + h * b, b1 = b + h * p;
        const double q = m * b1 * (1 - a1 * a1) - a1, gap = fabs(b1 - b) + fabs(q - p);
        const double error = h * gap, growth = 0.09 / sqrt(error + 1e-30);
        for (int j = 0; j < 2; j++) {
            dh[j] = last ? -dt[j] : dh[j];
            const double dp = (dm[j] * b + m * db[j]) * (1 - a * a) - (2 * m * b * a + 1) * da[j];
            const double da1 = da[j] + dh[j] * b + h * db[j], db1 = db[j] + dh[j] * p + h * dp;
            const double dq = (dm[j] * b1 + m * db1) * (1 - a1 * a1) - (2 * m * b1 * a1 + 1) * da1;
            const double dgap =
                copysign(1, b1 - b) * (db1 - db[j]) + copysign(1, q - p) * (dq - dp);
            const double derror = dh[j] * gap + h * dgap;
            if (error < 0.01) {
                dt[j] += dh[j];
                da[j] += (dh[j] * (b + b1) + h * (db[j] + db1)) / 2;
                db[j] += (dh[j] * (p + q) + h * (dp + dq)) / 2;
            }
            dh[j] = growth > 2 ? 2 * dh[j] : growth * (dh[j] - h * derror / (2 * (error + 1e-30)));
        }
        if (error < 0.01) {
            t += h;
            a += h * (b + b1) / 2;
            b += h * (p + q) / 2;
        }
        h *= growth > 2 ? 2 : growth;
    }
    gradient[0] += da[0];
    gradient[1] += da[1];
    return a;
}

void stepped_solve(const bench_problem *problem)
{
    static double (*const functions[])(const reference_item *, double *) = {
        [BATCH_AUTOCALL] = autocall,     [BATCH_AUTOCALL_8] = autocall,
        [BATCH_AUTOCALL_100] = autocall, [BATCH_HESTON_LONG] = heston_long,
        [BATCH_ROLLOUT] = rollout,       [BATCH_ADAPTIVE] = adaptive};
    const bool per_item = bench_length(&problem->outputs[2]) > 0;
    const bench_array *items = &problem->inputs[1];
    double sums[STEPPED_MAX_SHARED] = {0};
#pragma omp parallel reduction(+ : sums)
    {
        reference_item item = {.p = problem->inputs[0].data,
                               .steps = problem->size.steps,
                               .strikes = autocall_strikes((size_t)problem->inputs[0].columns)};
        item.history = bench_allocate(HISTORY_WIDTH * item.steps, sizeof(double));
#pragma omp for schedule(dynamic, 64)
        for (int64_t i = 0; i < items->rows; i++) {
            const int64_t start = i * items->columns;
            item.index = i;
            item.x = items->data + start;
            problem->expected[0][i] =
                functions[problem->workload](&item, per_item ? problem->expected[2] + start : sums);
        }
        free(item.history);
    }
    memcpy(problem->expected[1], sums, bench_bytes(&problem->outputs[1]));
}
