/* Printing rows, as lines of JSON or as a table. */
#ifndef HARNESS_REPORT_H
#define HARNESS_REPORT_H

#include "harness/bench.h"

typedef struct bench_report {
    bool as_json;
    double baseline; /* the first time among the current problem's rows, or 0 before there is one */
    int rows, failed;
    int not_run; /* the rows of tools that are missing, or cannot run their case */
} bench_report;

/* Prints the row, flushes it, and counts it. */
void report_row(bench_report *report, json_t *row);

#endif
