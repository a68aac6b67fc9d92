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
    AUTOCALL_STRIKES = 30,
    AUTOCALL_OBSERVATIONS = 12,

    /* Where each parameter starts in p. The volatilities are indexed by asset, time and strike. */
    AUTOCALL_SPOTS = 0,
    AUTOCALL_CORRELATIONS = 3,
    AUTOCALL_RATE = 6,
    AUTOCALL_VOLATILITIES = 7,
    AUTOCALL_PARAMETERS = 7 + AUTOCALL_ASSETS * AUTOCALL_TIMES * AUTOCALL_STRIKES,

    /* A path's state is the assets' log prices, and then these. */
    AUTOCALL_ALIVE = AUTOCALL_ASSETS, /* the weight with which the note has not been called */
    AUTOCALL_VALUE,                   /* the present value of what it has paid */
    AUTOCALL_STATE
};

#define AUTOCALL_YEARS 3.0

/* The tables' log prices are evenly spaced between minus this and this. */
#define AUTOCALL_REACH 1.5

extern const stepped_workload autocall_workload;

/* The parts of its step, for a tool that looks up the volatilities in another way. They read only
 * those of p that come before the volatilities. */

/* The lower triangle of the Cholesky factor of the correlations. */
void autocall_cholesky(const ad_real *p, ad_real factor[AUTOCALL_ASSETS][AUTOCALL_ASSETS]);

/* A log price after one step with this volatility and this correlated normal. */
ad_real autocall_advance(const ad_real *p, int64_t steps, ad_real x, ad_real volatility,
                         ad_real shock);

/* Whether an observation follows step k. */
static inline bool autocall_is_observed(int64_t k, int64_t steps)
{
    return (k + 1) % (steps / AUTOCALL_OBSERVATIONS) == 0;
}

/* Makes the payments of the observation that follows step k. */
void autocall_observe(const ad_real *p, int64_t k, int64_t steps, ad_real *state);

#endif
