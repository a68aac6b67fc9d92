#include "workloads/stepped.h"

#include "workloads/autocall.h"
#include "workloads/random.h"

#include <string.h>

/* The two ways to take a path's steps, whose `user` is the path. */
typedef void stepper(stepped_path *path, ad_turn_function step, ad_real *state, size_t count);

static void step_in_c(stepped_path *path, ad_turn_function step, ad_real *state, size_t count)
{
    (void)count;
    for (int64_t k = 0; k < path->steps; k++)
        step(ad_const((double)k), state, path);
}

static void step_by_call(stepped_path *path, ad_turn_function step, ad_real *state, size_t count)
{
    ad_for(0, (double)path->steps, state, count, step, path);
}

/* heston-long: `heston` of workloads/batch.c over a year of any number of steps. Step k uses the
 * normal draws 2k and 2k + 1. The state is the log price and the variance. */

static void heston_fill(double *p, size_t width)
{
    (void)width;
    batch_workloads[BATCH_HESTON].fill_shared(p);
}

static void heston_step(ad_real k, ad_real *state, void *user)
{
    const stepped_path *path = user;
    const ad_real *p = path->shared;
    const double dt = 1 / (double)path->steps;
    const ad_real kappa = p[2], theta = p[3], xi = p[4], rho = p[5], rate = p[6];
    const ad_real rho_bar = ad_sqrt(ad_sub(1, ad_mul(rho, rho)));
    const ad_real z0 = ad_random_normal(ad_mul(2, k)), z1 = ad_random_normal(ad_fma(2, k, 1));
    const ad_real w = ad_fmax(state[1], 1e-8), s = ad_sqrt(ad_mul(w, dt));
    const ad_real drift = ad_mul(ad_sub(rate, ad_mul(0.5, w)), dt);
    const ad_real pull = ad_mul(ad_mul(kappa, ad_sub(theta, w)), dt);
    const ad_real shock = ad_add(ad_mul(rho, z0), ad_mul(rho_bar, z1));
    state[0] = ad_add(state[0], ad_add(drift, ad_mul(s, z0)));
    state[1] = ad_add(state[1], ad_add(pull, ad_mul(ad_mul(xi, s), shock)));
}

static ad_real heston(stepped_path *path, stepper *take_steps)
{
    const ad_real *p = path->shared;
    ad_real state[] = {ad_log(p[0]), p[1]};
    take_steps(path, heston_step, state, 2);
    return ad_mul(ad_exp(ad_neg(p[6])), ad_fmax(ad_sub(ad_exp(state[0]), 100), 0));
}

static ad_real heston_in_c(stepped_path *path)
{
    return heston(path, step_in_c);
}

static ad_real heston_by_call(stepped_path *path)
{
    return heston(path, step_by_call);
}

static const stepped_workload heston_long = {.shared_width = 7,
                                             .fill_shared = heston_fill,
                                             .with_c_loops = heston_in_c,
                                             .with_loop_calls = heston_by_call};

/* rollout: a cart-pole, pushed by a network with 16 hidden units. Each unit has six of the shared
 * weights: four for the inputs, its bias, and one for its output. The last weight is the output's
 * bias. The state is the position, its rate, the angle, its rate, and the cost so far. */

static void rollout_fill_weights(double *weights, size_t width)
{
    /* No item uses this stream. */
    for (int k = 0; k < (int)width; k++)
        weights[k] = 0.6 * random_uniform(AD_MAX_ITEMS, k) - 0.3;
}

static void rollout_fill_item(uint64_t index, double *item)
{
    for (int k = 0; k < 4; k++)
        item[k] = 0.4 * random_uniform(index, k) - 0.2;
}

static void rollout_step(ad_real k, ad_real *state, void *user)
{
    (void)k;
    const ad_real *weights = ((const stepped_path *)user)->shared;
    ad_real force = weights[96];
    for (const ad_real *unit = weights; unit < weights + 96; unit += 6)
        force = ad_fma(unit[5], ad_tanh(ad_add(ad_dot(unit, state, 4), unit[4])), force);
    const ad_real s = ad_sin(state[2]), c = ad_cos(state[2]), tenth = ad_mul(0.1, s);
    const ad_real swing = ad_fma(0.5, ad_mul(state[3], state[3]), ad_mul(9.81, c));
    const ad_real a = ad_div(ad_fma(tenth, swing, force), ad_fma(tenth, s, 1));
    const ad_real alpha = ad_mul(-2, ad_fma(9.81, s, ad_mul(a, c)));
    state[1] = ad_fma(0.01, a, state[1]);
    state[3] = ad_fma(0.01, alpha, state[3]);
    state[0] = ad_fma(0.01, state[1], state[0]);
    state[2] = ad_fma(0.01, state[3], state[2]);
    state[4] = ad_add(state[4], ad_fma(state[0], state[0], ad_mul(state[2], state[2])));
}

static ad_real rollout_cost(stepped_path *path, stepper *take_steps)
{
    ad_real state[5] = {0};
    memcpy(state, path->item, 4 * sizeof *state);
    take_steps(path, rollout_step, state, 5);
    return state[4];
}

static ad_real rollout_in_c(stepped_path *path)
{
    return rollout_cost(path, step_in_c);
}

static ad_real rollout_by_call(stepped_path *path)
{
    return rollout_cost(path, step_by_call);
}

static const stepped_workload rollout = {.shared_width = 97,
                                         .item_width = 4,
                                         .fill_shared = rollout_fill_weights,
                                         .fill_item = rollout_fill_item,
                                         .with_c_loops = rollout_in_c,
                                         .with_loop_calls = rollout_by_call};

/* adaptive: Van der Pol's oscillator up to time 5, by Heun's method with rejected steps. The item
 * is the first position and the damping. The derivative includes that of the steps' sizes. */

enum {
    POSITION,
    VELOCITY,
    TIME,
    STEP_SIZE,
    DAMPING,
    ADAPTIVE_STATE
};

static void adaptive_fill_item(uint64_t index, double *item)
{
    item[0] = 0.1 + 2.9 * random_uniform(index, 0);
    item[1] = 0.9 * random_uniform(index, 1);
}

static void adaptive_start(const ad_real *item, ad_real *state)
{
    state[POSITION] = item[0];
    state[VELOCITY] = ad_const(0);
    state[TIME] = ad_const(0);
    state[STEP_SIZE] = ad_const(0.05);
    state[DAMPING] = ad_mul(3, item[1]);
}

static ad_real acceleration(ad_real a, ad_real b, ad_real damping)
{
    return ad_sub(ad_mul(ad_mul(damping, b), ad_sub(1, ad_mul(a, a))), a);
}

/* Tries a step, and returns its error. It writes the position, velocity and time that the step
 * would reach to `reached`, and the size of the next try to the state. */
static ad_real try_step(ad_real *state, ad_real *reached)
{
    const ad_real a = state[POSITION], b = state[VELOCITY];
    const ad_real h = ad_fmin(state[STEP_SIZE], ad_sub(5, state[TIME])), half = ad_mul(0.5, h);
    const ad_real p1 = acceleration(a, b, state[DAMPING]), q0 = ad_fma(h, p1, b);
    const ad_real q1 = acceleration(ad_fma(h, b, a), q0, state[DAMPING]);
    const ad_real error = ad_mul(h, ad_add(ad_fabs(ad_sub(q0, b)), ad_fabs(ad_sub(q1, p1))));
    reached[POSITION] = ad_fma(half, ad_add(b, q0), a);
    reached[VELOCITY] = ad_fma(half, ad_add(p1, q1), b);
    reached[TIME] = ad_add(state[TIME], h);
    const ad_real growth = ad_mul(0.9, ad_sqrt(ad_div(0.01, ad_add(error, 1e-30))));
    state[STEP_SIZE] = ad_mul(h, ad_fmin(2, growth));
    return error;
}

static void adaptive_step(ad_real k, ad_real *state, void *user)
{
    (void)k, (void)user;
    ad_real reached[TIME + 1];
    const ad_real accepted = ad_lt(try_step(state, reached), 0.01);
    for (int j = 0; j <= TIME; j++)
        state[j] = ad_select(accepted, reached[j], state[j]);
}

static ad_real is_unfinished(const ad_real *state, void *user)
{
    (void)user;
    return ad_lt(state[TIME], 5);
}

static ad_real adaptive_by_call(stepped_path *path)
{
    ad_real state[ADAPTIVE_STATE];
    adaptive_start(path->item, state);
    ad_while(is_unfinished, state, ADAPTIVE_STATE, adaptive_step, NULL);
    return state[POSITION];
}

void adaptive_with_branches(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    ad_real state[ADAPTIVE_STATE], reached[TIME + 1];
    adaptive_start(arguments[0], state);
    while (ad_is_lt(state[TIME], 5)) {
        if (ad_is_lt(try_step(state, reached), 0.01))
            memcpy(state, reached, sizeof reached);
    }
    results[0][0] = state[POSITION];
}

static const stepped_workload adaptive = {.item_width = 2,
                                          .item_differentiated = true,
                                          .fill_item = adaptive_fill_item,
                                          .with_loop_calls = adaptive_by_call};

static const stepped_workload autocall = AUTOCALL_WORKLOAD(30), autocall_8 = AUTOCALL_WORKLOAD(8),
                              autocall_100 = AUTOCALL_WORKLOAD(AUTOCALL_MOST_STRIKES);

const stepped_workload *stepped_workload_of(int number)
{
    static const stepped_workload *const workloads[] = {
        [BATCH_AUTOCALL] = &autocall,         [BATCH_AUTOCALL_8] = &autocall_8,
        [BATCH_AUTOCALL_100] = &autocall_100, [BATCH_HESTON_LONG] = &heston_long,
        [BATCH_ROLLOUT] = &rollout,           [BATCH_ADAPTIVE] = &adaptive};
    return workloads[number];
}
