/* A worst-of autocallable note on three assets, under local volatility.
 *
 * Each asset has a table of volatilities over time and log price, which is interpolated linearly in
 * both and is level beyond its ends. The note is observed twelve times, and both of its barriers
 * are smoothed. Step k uses the normal draws 3k, 3k + 1 and 3k + 2. The number of steps is a
 * multiple of twelve. */
#ifndef WORKLOADS_AUTOCALL_H
#define WORKLOADS_AUTOCALL_H

#include "workloads/stepped.h"

enum {
    AUTOCALL_ASSETS = 3,
    AUTOCALL_TIMES = 8,
    AUTOCALL_MOST_STRIKES = 100,
    AUTOCALL_OBSERVATIONS = 12,

    /* Where each parameter starts in p. The volatilities are indexed by asset, time and strike. */
    AUTOCALL_SPOTS = 0,
    AUTOCALL_CORRELATIONS = 3,
    AUTOCALL_RATE = 6,
    AUTOCALL_VOLATILITIES = 7,

    /* A path's state is the assets' log prices, and then these. */
    AUTOCALL_ALIVE = AUTOCALL_ASSETS, /* the weight with which the note has not been called */
    AUTOCALL_VALUE,                   /* the present value of what it has paid */
    AUTOCALL_STATE
};

#define AUTOCALL_YEARS 3.0

/* The tables' log prices are evenly spaced between minus this and this. */
#define AUTOCALL_REACH 1.5

/* The workload with so many strikes in each row of its tables. */
#define AUTOCALL_WORKLOAD(strikes)                                                                 \
    {                                                                                              \
        .shared_width = AUTOCALL_VOLATILITIES + AUTOCALL_ASSETS * AUTOCALL_TIMES * (strikes),      \
        .fill_shared = autocall_fill, .with_c_loops = autocall_in_c,                               \
        .with_loop_calls = autocall_by_calls                                                       \
    }
void autocall_fill(double *p, size_t width);
stepped_form autocall_in_c, autocall_by_calls;

/* The number of strikes, given the width of p. */
static inline int autocall_strikes(size_t width)
{
    return (int)(width - AUTOCALL_VOLATILITIES) / (AUTOCALL_ASSETS * AUTOCALL_TIMES);
}

/* Whether an observation follows step k. */
static inline bool autocall_is_observed(int64_t k, int64_t steps)
{
    return (k + 1) % (steps / AUTOCALL_OBSERVATIONS) == 0;
}

#endif
