/* Parallel loops over views, on the CPU or the GPU. This folder's name is Kokkos's word for such a
 * loop; CUDA's own code is in gpu/. This comment follows one loop through all the stages, each of
 * which is a folder. An *item* is one iteration, and the *box* is the set of all items.
 *
 *     for i in [0, 99):    y[i] = 0.5 * x[i] * x[i + 1]          x has 100 elements, and y has 99
 *
 * trace/ calls the user's body once, with a symbolic index, and encodes what it does in postfix.
 * The views become arguments, called *slots*, and so do constants such as 0.5, called *numbers*:
 *
 *     n0 = index 0            n2 = number 0, n1, mul     n4 = n3, load slot 0
 *     n1 = n0, load slot 0    n3 = n0, 1, add            n5 = n2, n4, mul
 *                                                        n0, n5, true, assign slot 1
 *
 * A hash of the trace, the box and the views' shapes is the key of the cache (cache.h). On a hit,
 * the next three stages are skipped. On a miss, prepare.c calls them.
 *
 * analyse/ turns the trace into IR for one item (body.h). It finds that the three accesses are
 * affine in i, proves them in range, and proves that no two items race.
 *
 *     v1 = load x[i]     v2 = load x[i + 1]     store y[i], number 0 * v1 * v2
 *
 * schedule/ chooses a race-free strategy for each store, and divides the stores and the box into
 * launches. Here each item assigns an element of its own, so one launch will do. The result is a
 * launch plan, which lacks only addresses and numbers (schedule/launch_plan.h).
 *
 * bind/ writes the IR of each launch in bound form (ir/ir.h), with base offsets and strides in
 * place of indices, and has an executor prepare it for the CPU or the GPU.
 *
 * run/ tells the recording what the loop touches, fills in the addresses and numbers, and launches.
 *
 * reverse/ records one tape node, which saves the values of x. When a sweep reaches the node, the
 * body is differentiated into another body:
 *
 *     x_adj[i] += 0.5 * x[i + 1] * y_adj[i]          x_adj[i + 1] += 0.5 * x[i] * y_adj[i]
 *
 * That one is scheduled, bound, cached and run like the first. Its items would race, since
 * neighbours add to the same element, so the schedule turns the additions into a gather:
 *
 *     for j in [0, 100):    x_adj[j] += (j < 99 ? 0.5 * x[j + 1] * y_adj[j]     : 0)
 *                                     + (j > 0  ? 0.5 * x[j - 1] * y_adj[j - 1] : 0)
 *
 * A body may have inner loops, branches and tables, which are regions and arrays of its IR
 * (ir/regions.h). analyse/resolve.c shows how accesses lie in them, and schedule/strategy.c how
 * additions there are made.
 *
 * The public functions are in parallel.c and element.c. They call ad_loop_run, below. */
#ifndef AD_KERNEL_LOOP_H
#define AD_KERNEL_LOOP_H

#include "ops/ops.h"

#include <adtape/loop.h>

/* A loop as a public function has received it. */
typedef struct ad_loop {
    const ad_range *box; /* one range for each of the `rank` dimensions */
    size_t rank;
    ad_reduce_function body;
    void *user;
    const ad_op *reductions;       /* add, fmin or fmax; only sums are differentiated here */
    size_t count;                  /* of the reductions */
    int threads;                   /* 0 for the default */
    const void *closure_type;      /* identifies the type of a C++ closure, or is NULL */
    const struct ad_loop *closure; /* if it is set, the user's own loop, which this one may wrap */
} ad_loop;

/* Traces, runs and records a loop whose arguments are valid. `results` gets one value for each
 * reduction. */
ad_status ad_loop_run(const ad_loop *loop, ad_real *results);

#endif
