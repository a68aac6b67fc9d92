/* A solver's Jacobian and Hessian callbacks, for a cart-pole by multiple shooting.
 *
 * Input 0 has each interval's state and force, and input 1 its multipliers. Output 0 has a
 * dense block for each interval: the Jacobian of its RK4 step, or the lower triangle of the
 * Hessian of its part of the Lagrangian, h force^2 + multipliers . step. Tools compute
 * sparse values, and spread them into the blocks when they are read. */
#ifndef CONTROL_FAMILY_H
#define CONTROL_FAMILY_H

#include "harness/bench.h"

enum {
    CONTROL_JACOBIAN,
    CONTROL_HESSIAN
};

enum {
    CONTROL_STATES = 4, /* position, angle, speed, spin */
    CONTROL_WIDTH = 5
};

#define CONTROL_STEP 0.02
#define CONTROL_CART 1.0
#define CONTROL_POLE 0.3
#define CONTROL_LENGTH 0.5
#define CONTROL_GRAVITY 9.81

/* RK4: how far along its rate each stage puts the next, and its weight. */
static const double control_reach[] = {0.5, 0.5, 1, 0};
static const double control_weight[] = {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6};

extern const bench_family control_family;
extern const bench_tool control_batch, control_point;

void control_solve(const bench_problem *problem);

#endif
