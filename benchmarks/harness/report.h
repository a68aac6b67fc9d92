/* Printing rows, as lines of JSON or as a table. */
#ifndef HARNESS_REPORT_H
#define HARNESS_REPORT_H

#include "harness/bench.h"

/* Prints the rows of one problem. */
void report(json_t *rows, bool as_json);

#endif
