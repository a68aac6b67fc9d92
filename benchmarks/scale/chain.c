#include "scale/family.h"
#include "workloads/random.h"

#include <string.h>

typedef struct chain_step {
    int first, second;
    double cosine, sine;
    bool wavy; /* the nudge is sin(a * b), else (a - b) * b */
} chain_step;

static inline chain_step step_at(int64_t index)
{
    const uint64_t bits = random_mix(random_mix(index + 1));
    const int first = (int)(bits % CHAIN_WIDTH);
    const int offset = 1 + (int)((bits >> 8 & 255) * (CHAIN_WIDTH - 1) >> 8);
    const double tangent = (double)(int64_t)(bits >> 32) * 0x1p-32; /* of half the angle */
    const double scale = 2 / (1 + tangent * tangent);
    return (chain_step){first, (first + offset) % CHAIN_WIDTH, scale - 1, scale * tangent,
                        (bits >> 16 & 15) == 0};
}

/* The nudges add up like a random walk, to about the size of the state. */
static double nudge_size(int64_t steps)
{
    return 0.25 / sqrt((double)steps);
}

ad_real chain_record(const ad_real *x, int64_t operations)
{
    const int64_t steps = operations / CHAIN_STEP_OPERATIONS;
    const double size = nudge_size(steps);
    ad_real state[CHAIN_WIDTH];
    memcpy(state, x, sizeof state);
    for (int64_t k = 0; k < steps; k++) {
        const chain_step step = step_at(k);
        const ad_real p = state[step.first], q = state[step.second];
        const ad_real a = ad_sub(ad_mul(step.cosine, p), ad_mul(step.sine, q));
        const ad_real b = ad_add(ad_mul(step.sine, p), ad_mul(step.cosine, q));
        const ad_real nudge = step.wavy ? ad_sin(ad_mul(a, b)) : ad_mul(ad_sub(a, b), b);
        state[step.first] = ad_add(a, ad_mul(size, nudge));
        state[step.second] = b;
    }
    return state[0];
}

double chain_reference(const double *x, int64_t operations, double *gradient)
{
    const int64_t steps = operations / CHAIN_STEP_OPERATIONS;
    const double size = nudge_size(steps);
    double state[CHAIN_WIDTH], tangents[CHAIN_WIDTH][CHAIN_WIDTH] = {{0}};
    for (int i = 0; i < CHAIN_WIDTH; i++) {
        state[i] = x[i];
        tangents[i][i] = 1;
    }
    for (int64_t k = 0; k < steps; k++) {
        const chain_step step = step_at(k);
        const double a = step.cosine * state[step.first] - step.sine * state[step.second];
        const double b = step.sine * state[step.first] + step.cosine * state[step.second];
        const double a_slope = step.wavy ? cos(a * b) * b : b;
        const double b_slope = step.wavy ? cos(a * b) * a : a - 2 * b;
        state[step.first] = a + size * (step.wavy ? sin(a * b) : (a - b) * b);
        state[step.second] = b;
        double *first = tangents[step.first], *second = tangents[step.second];
        for (int i = 0; i < CHAIN_WIDTH; i++) {
            const double a_tangent = step.cosine * first[i] - step.sine * second[i];
            second[i] = step.sine * first[i] + step.cosine * second[i];
            first[i] = a_tangent + size * (a_slope * a_tangent + b_slope * second[i]);
        }
    }
    memcpy(gradient, tangents[0], sizeof tangents[0]);
    return state[0];
}
