/* `bench --serve`: the child's side of harness/entrant.h, for tools in C or C++. */
#ifndef HARNESS_SERVE_H
#define HARNESS_SERVE_H

#include "harness/bench.h"

/* Answers requests until standard input ends. `families` ends with NULL. */
bool serve(const bench_family *const *families);

/* The same for a program that has one tool. */
bool serve_peer(const bench_tool *tool);

#endif
