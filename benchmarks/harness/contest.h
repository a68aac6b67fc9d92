/* Checking and timing the tools of one problem. */
#ifndef HARNESS_CONTEST_H
#define HARNESS_CONTEST_H

#include "harness/report.h"

enum {
    CONTEST_MAX_TOOLS = 16
};

/* Checks and times the tools, and reports each one's row as soon as it is complete. A tool that
 * fails does not stop the others. */
void contest(const bench_family *family, const bench_problem *description,
             const bench_tool *const *tools, size_t count, bench_report *report);

/* Runs nothing, and reports for each tool a row with the reason under `key`. */
void contest_skip(const bench_problem *problem, const bench_tool *const *tools, size_t count,
                  const char *key, const char *reason, bench_report *report);

#endif
