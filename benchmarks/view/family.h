/* view/: loops over large arrays. Both inputs are differentiated, and there is one value.
 *
 *   residual    x and b, each one row of n. y = 3x; r[i] = 2y[i] - y[i-1] - y[i+1] - b[i],
 *               with y = 0 outside; the value is the sum of r^2.
 *   diffusion   u and kappa, each n by n. At each of the steps the border stays, and inside
 *               u' = u + 0.1 kappa (1 + u^2) (north + south + east + west - 4u); the value
 *               is the sum of u^2 / 2 at the end.
 *   long        diffusion over many steps, as a checkpointed loop in a budget of memory. */
#ifndef VIEW_FAMILY_H
#define VIEW_FAMILY_H

#include "harness/bench.h"

typedef enum view_workload {
    VIEW_RESIDUAL,
    VIEW_DIFFUSION
} view_workload;

extern const bench_family view_family, long_view_family;
extern const bench_tool view_plain, view_plain_cuda, view_adtape, view_adtape_value,
    view_checkpointed;

void view_solve(const bench_problem *problem);

#endif
