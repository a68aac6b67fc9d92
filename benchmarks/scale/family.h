/* scale/: how time and memory grow with the length of a computation.
 *
 * Both families run one chain of steps on a small state. A step turns two entries
 * by a random angle and nudges one of them. No two stretches of it are alike, so
 * nothing can be merged or compiled once, and its gradient stays near 1 in size
 * however long it is. The value is the first entry at the end. */
#ifndef SCALE_FAMILY_H
#define SCALE_FAMILY_H

#include "harness/bench.h"

enum {
    CHAIN_WIDTH = 8,
    CHAIN_STEP_OPERATIONS = 10
};

extern const bench_family long_tape_family, unrolled_family;

/* Records `operations` operations, a multiple of CHAIN_STEP_OPERATIONS. */
ad_real chain_record(const ad_real *x, int64_t operations);

/* The same value, and its gradient by carrying tangents forward. */
double chain_reference(const double *x, int64_t operations, double *gradient);

#endif
