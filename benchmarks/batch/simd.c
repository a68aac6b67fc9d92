/* The tool `simd`: the batch functions alone, with the items in the innermost loop.
 *
 * The build gives this file -ffast-math, without which glibc does not declare the vector functions
 * of libmvec. gcc's -fopt-info-vec lists the loops that it vectorised. */
#include "batch/family.h"
#include "batch/functions.h"

#include <stdlib.h>
#include <string.h>

/* The items in a block. Four vectors of AVX-512 hide the latency of a step, and the largest state,
 * libor's 80 rates, stays in the first-level cache. */
enum {
    LANES = 32
};

/* One number for each item of a block. */
typedef double lanes[LANES] __attribute__((aligned(64)));

#define EACH_LANE _Pragma("omp simd") for (int l = 0; l < LANES; l++)

/* A block is given as its first item: column k of lane l is at x[k * LANES + l]. */
typedef plain_item block;

static void fill_lanes(double *numbers, double value)
{
    EACH_LANE numbers[l] = value;
}

/* In one loop, the compiler would join the two into a call of sincos, which it cannot vectorise. */
static void sincos_lanes(const double *angles, double *sines, double *cosines)
{
    EACH_LANE sines[l] = sin(angles[l]);
    EACH_LANE cosines[l] = cos(angles[l]);
}

static void draw_lanes(uint32_t first_item, uint32_t pair, double *even, double *odd)
{
    lanes u, angles;
    EACH_LANE
    {
        draw_uniforms(first_item + l, pair, &u[l], &angles[l]);
        angles[l] *= 2 * M_PI;
    }
    sincos_lanes(angles, odd, even);
    EACH_LANE
    {
        const double radius = sqrt(-2 * log(u[l]));
        even[l] *= radius;
        odd[l] *= radius;
    }
}

static void black_scholes_block(block items, double *values)
{
    EACH_LANE values[l] = black_scholes_of(items.x + l, LANES);
}

static void lj13_block(block items, double *values)
{
    lanes energy = {0};
    for (int64_t i = 0; i < 39; i += 3) {
        for (int64_t j = i + 3; j < 39; j += 3)
            EACH_LANE energy[l] +=
                pair_energy(items.x + i * LANES + l, items.x + j * LANES + l, LANES);
    }
    memcpy(values, energy, sizeof energy);
}

static void heston_block(block items, double *values)
{
    const double *p = items.p, rho_bar = sqrt(1 - p[5] * p[5]), *z = items.x;
    lanes x, v;
    fill_lanes(x, log(p[0]));
    fill_lanes(v, p[1]);
    for (int64_t k = 0; k < 256; k += 2)
        EACH_LANE heston_step(p, rho_bar, 1.0 / 128, z[k * LANES + l], z[(k + 1) * LANES + l],
                              &x[l], &v[l]);
    EACH_LANE values[l] = heston_payoff(p, x[l]);
}

static void heston_long_block(block items, double *values)
{
    const double *p = items.p, rho_bar = sqrt(1 - p[5] * p[5]), dt = 1.0 / items.steps;
    lanes x, v, z0, z1;
    fill_lanes(x, log(p[0]));
    fill_lanes(v, p[1]);
    for (int k = 0; k < items.steps; k++) {
        draw_lanes(items.index, k, z0, z1);
        EACH_LANE heston_step(p, rho_bar, dt, z0[l], z1[l], &x[l], &v[l]);
    }
    EACH_LANE values[l] = heston_payoff(p, x[l]);
}

static void libor_block(block items, double *values)
{
    lanes rates[80], bond, annuity = {0}, value = {0};
    for (int i = 0; i < 80; i++)
        fill_lanes(rates[i], items.p[i]);
    for (int64_t n = 0; n < 40; n++) {
        lanes u = {0};
        for (int64_t i = n + 1; i < 80; i++) {
            const double lambda = items.p[80 + i - n - 1];
            EACH_LANE libor_step(lambda, items.x[n * LANES + l], &u[l], &rates[i][l]);
        }
    }
    fill_lanes(bond, 1);
    for (int k = 1; k <= 40; k++) {
        EACH_LANE
        {
            bond[l] /= 1 + 0.25 * rates[39 + k][l];
            annuity[l] += 0.25 * bond[l];
        }
        if (libor_is_maturity(k))
            EACH_LANE value[l] += libor_swaptions(bond[l], annuity[l]);
    }
    for (int i = 0; i < 40; i++)
        EACH_LANE value[l] /= 1 + 0.25 * rates[i][l];
    memcpy(values, value, sizeof value);
}

PLAIN_FUNCTION void autocall_block_with(block items, double *values, int strikes)
{
    const autocall_market market = autocall_market_of(items.p, items.steps, strikes);
    const double rows_per_step = (AUTOCALL_TIMES - 1.0) / items.steps;
    lanes x[AUTOCALL_ASSETS], alive, value = {0}, worst = {0};
    lanes normals[2 * AUTOCALL_ASSETS]; /* of two steps, which share a pair of draws */
    for (int asset = 0; asset < AUTOCALL_ASSETS; asset++)
        fill_lanes(x[asset], log(items.p[AUTOCALL_SPOTS + asset]));
    fill_lanes(alive, 1);
    for (int k = 0; k < items.steps; k++) {
        for (int j = 0; k % 2 == 0 && j < 2 * AUTOCALL_ASSETS; j += 2)
            draw_lanes(items.index, (AUTOCALL_ASSETS * k + j) / 2, normals[j], normals[j + 1]);
        lanes *z = k % 2 == 0 ? normals : normals + AUTOCALL_ASSETS;
        for (int asset = 0; asset < AUTOCALL_ASSETS; asset++)
            EACH_LANE x[asset][l] = autocall_step(items.p, &market, asset, k * rows_per_step,
                                                  x[asset][l], z[0][l], z[1][l], z[2][l]);
        if (!autocall_is_observed(k, items.steps))
            continue;
        EACH_LANE
        {
            worst[l] = autocall_worst(x[0][l], x[1][l], x[2][l]);
            autocall_call(market.rate, (k + 1) * market.dt, worst[l], &alive[l], &value[l]);
        }
    }
    EACH_LANE values[l] = value[l] + alive[l] * autocall_redemption(market.rate, worst[l]);
}

static void autocall_block(block items, double *values)
{
    autocall_block_with(items, values, 30);
}

static void autocall_8_block(block items, double *values)
{
    autocall_block_with(items, values, 8);
}

static void autocall_100_block(block items, double *values)
{
    autocall_block_with(items, values, 100);
}

static void rollout_block(block items, double *values)
{
    double y[4 * LANES];
    lanes cost = {0}, force, sines, cosines;
    memcpy(y, items.x, sizeof y);
    for (int k = 0; k < items.steps; k++) {
        fill_lanes(force, items.p[96]);
        for (int j = 0; j < 96; j += 6)
            EACH_LANE force[l] += rollout_unit(items.p + j, y + l, LANES);
        sincos_lanes(y + (size_t)2 * LANES, sines, cosines);
        EACH_LANE cost[l] += rollout_step(force[l], sines[l], cosines[l], y + l, LANES);
    }
    memcpy(values, cost, sizeof cost);
}

/* The block goes on until its last item has finished. */
static void adaptive_block(block items, double *values)
{
    lanes a, b = {0}, t = {0}, h;
    memcpy(a, items.x, sizeof a);
    fill_lanes(h, 0.05);
    for (int64_t unfinished = LANES; unfinished > 0;) {
        EACH_LANE adaptive_step(false, 3 * items.x[LANES + l], &a[l], &b[l], &t[l], &h[l]);
        unfinished = 0;
        for (int l = 0; l < LANES; l++)
            unfinished += t[l] < 5;
    }
    memcpy(values, a, sizeof a);
}

typedef struct simd_state {
    double *blocks; /* the items, a block at a time; the last item fills up the last block */
} simd_state;

static bool open_blocks(bench_job *job)
{
    simd_state *state = job->state;
    const bench_array *items = &job->problem->inputs[1];
    const int64_t padded = (items->rows + LANES - 1) / LANES * LANES;
    state->blocks =
        aligned_alloc(sizeof(lanes), (padded * items->columns + LANES) * sizeof(double));
    if (!state->blocks)
        return bench_cannot_run("no memory for a copy of the items");
    for (int64_t i = 0; i < padded; i++) {
        const double *row = items->data + (i < items->rows ? i : items->rows - 1) * items->columns;
        double *lane = state->blocks + (i - i % LANES) * items->columns + i % LANES;
        for (int64_t k = 0; k < items->columns; k++)
            lane[k * LANES] = row[k];
    }
    return true;
}

#define BLOCK_FUNCTION(number, function) [number] = function##_block,

static bool run(bench_job *job)
{
    static void (*const functions[])(block, double *) = {EACH_BATCH_FUNCTION(BLOCK_FUNCTION)};
    const simd_state *state = job->state;
    const bench_problem *problem = job->problem;
    for (int64_t first = 0; first < problem->size.n; first += LANES) {
        const block items = {.p = problem->inputs[0].data,
                             .x = state->blocks + first * problem->inputs[1].columns,
                             .stride = LANES,
                             .index = (uint32_t)first,
                             .steps = (int)problem->size.steps};
        const int64_t left = problem->size.n - first;
        lanes values;
        functions[problem->workload](items, values);
        memcpy(problem->outputs[0].data + first, values,
               (left < LANES ? left : LANES) * sizeof *values);
    }
    return true;
}

static void close_blocks(bench_job *job)
{
    free(((simd_state *)job->state)->blocks);
}

const bench_tool batch_simd = {.name = "simd",
                               .layout = "blocks",
                               .value_only = true,
                               .state_size = sizeof(simd_state),
                               .open = open_blocks,
                               .run = run,
                               .close = close_blocks};
