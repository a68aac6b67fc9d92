/* Checking and timing the tools of one problem. */
#ifndef HARNESS_CONTEST_H
#define HARNESS_CONTEST_H

#include "harness/bench.h"

enum {
    CONTEST_MAX_TOOLS = 16
};

/* Returns a list with one row per tool. A tool that fails does not stop the others. */
json_t *contest(const bench_family *family, const bench_problem *description,
                const bench_tool *const *tools, size_t count);

#endif
