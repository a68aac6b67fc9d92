/* The step in truncated Taylor series: numbers a + b s + c t + d s t, with s^2 = t^2 = 0. */
#include "control/family.h"

#include <math.h>

typedef struct jet {
    double value, s, t, st;
} jet;

static jet combine(double p, jet x, double q, jet y)
{
    return (jet){p * x.value + q * y.value, p * x.s + q * y.s, p * x.t + q * y.t,
                 p * x.st + q * y.st};
}

static jet times(jet x, jet y)
{
    return (jet){x.value * y.value, x.s * y.value + x.value * y.s, x.t * y.value + x.value * y.t,
                 x.st * y.value + x.s * y.t + x.t * y.s + x.value * y.st};
}

static jet apply(jet x, double value, double first, double second)
{
    return (jet){value, first * x.s, first * x.t, first * x.st + second * x.s * x.t};
}

static void rates(const jet *x, jet force, jet *rate)
{
    const double sine = sin(x[1].value), cosine = cos(x[1].value);
    const jet s = apply(x[1], sine, cosine, -sine), c = apply(x[1], cosine, -sine, -cosine);
    const jet pull = combine(CONTROL_LENGTH, times(x[3], x[3]), CONTROL_GRAVITY, c);
    const jet mass = combine(CONTROL_CART, (jet){.value = 1}, CONTROL_POLE, times(s, s));
    const double r = 1 / mass.value;
    rate[0] = x[2];
    rate[1] = x[3];
    rate[2] = times(combine(1, force, CONTROL_POLE, times(s, pull)),
                    apply(mass, r, -r * r, 2 * r * r * r));
    rate[3] = combine(-1 / CONTROL_LENGTH, times(c, rate[2]), -CONTROL_GRAVITY / CONTROL_LENGTH, s);
}

/* Unknown i moves with s, and unknown j with t. */
static void step(const double *at, int i, int j, jet *end)
{
    jet start[CONTROL_WIDTH], stage[CONTROL_WIDTH], rate[CONTROL_STATES];
    for (int k = 0; k < CONTROL_WIDTH; k++)
        start[k] = stage[k] = end[k] = (jet){at[k], k == i, k == j, 0};
    for (int k = 0; k < 4; k++) {
        rates(stage, start[CONTROL_STATES], rate);
        for (int e = 0; e < CONTROL_STATES; e++) {
            stage[e] = combine(1, start[e], control_reach[k] * CONTROL_STEP, rate[e]);
            end[e] = combine(1, end[e], control_weight[k] * CONTROL_STEP, rate[e]);
        }
    }
}

void control_solve(const bench_problem *problem)
{
    const bool hessian = problem->workload == CONTROL_HESSIAN;
    const int rows = hessian ? CONTROL_WIDTH : CONTROL_STATES;
    for (int64_t entry = 0; entry < bench_length(&problem->outputs[0]); entry++) {
        const int64_t k = entry / CONTROL_WIDTH / rows;
        const int i = (int)(entry / CONTROL_WIDTH % rows), j = (int)(entry % CONTROL_WIDTH);
        jet end[CONTROL_WIDTH];
        step(problem->inputs[0].data + k * CONTROL_WIDTH, i, j, end);
        double curvature = CONTROL_STEP * times(end[CONTROL_STATES], end[CONTROL_STATES]).st;
        for (int e = 0; e < CONTROL_STATES; e++)
            curvature += problem->inputs[1].data[k * CONTROL_STATES + e] * end[e].st;
        problem->expected[0][entry] = !hessian ? end[i].t : j <= i ? curvature : 0;
    }
}
