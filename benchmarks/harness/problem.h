/* A problem's memory, and the check of a tool's outputs. */
#ifndef HARNESS_PROBLEM_H
#define HARNESS_PROBLEM_H

#include "harness/bench.h"

/* "cpu" and "cuda". */
extern const char *const bench_device_names[BENCH_SPACES];

/* The case's problem, with extents and no memory yet. */
bench_problem problem_describe(const bench_family *family, const bench_case *entry, ad_space space,
                               bool check_only);

/* Makes the shared memory and fills the inputs. */
bool problem_create(bench_problem *problem, const bench_family *family);

/* Maps the shared memory that another process made. */
bool problem_attach(bench_problem *problem, int file);

/* Computes what the outputs should be. */
void problem_solve(bench_problem *problem, void (*solve)(const bench_problem *));

/* Fills the outputs with NaN, so that what a tool leaves unwritten fails the check. */
void problem_poison(const bench_problem *problem, const bench_tool *tool);

/* Fails, naming an entry, unless all the tool's outputs are as expected. */
bool problem_check(const bench_problem *problem, const bench_tool *tool);

void problem_free(bench_problem *problem);

#endif
