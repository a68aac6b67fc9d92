/* The least time that a GPU could take over a problem. */
#ifndef HARNESS_FLOOR_H
#define HARNESS_FLOOR_H

#include "harness/bench.h"

/* Adds `floor_seconds` to the row, where the build found nvcc. The function alone has this many
 * operations. */
void floor_describe(const bench_problem *problem, double operations, json_t *row);

#endif
