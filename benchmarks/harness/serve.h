/* `bench --serve`: the child's side of harness/entrant.h, for our own tools. */
#ifndef HARNESS_SERVE_H
#define HARNESS_SERVE_H

#include "harness/bench.h"

/* Answers requests until standard input ends. `families` ends with NULL. */
bool serve(const bench_family *const *families);

#endif
