/* The inner loops of the reverse sweep. For each node, from last to first, they do
 *
 *     adjoint[operand] += adjoint[node] * partial derivative
 *
 * for each active operand. A product with a factor 0 is 0, even against infinity or NaN. They run
 * no pullbacks: sweep.c does that between ranges. */
#ifndef AD_TAPE_PROPAGATE_H
#define AD_TAPE_PROPAGATE_H

#include "tape/storage.h"

/* Sweeps the nodes from `begin` up to `end`. Neither bound may lie among the records of one
 * node. */
void ad_propagate(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end);

/* As ad_propagate, but leaves those nodes' adjoints at 0. */
void ad_propagate_and_clear(const ad_tape *tape, double *adjoints, uint64_t begin, uint64_t end);

#endif
