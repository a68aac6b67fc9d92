#ifndef GRADBENCH_RATIOS_H
#define GRADBENCH_RATIOS_H

#include <stdbool.h>

/* Prints each derivative's time over its plain function's. The words are none, for all
 * evals; or an eval, and perhaps sizes in place of its middle ones. Returns false after a
 * failure, which it reports on standard error. */
bool gb_print_ratios(char *const *words, int count);

#endif
