/* Random code with regions, integers, arrays, draws and checks, for the tests of an executor. */
#ifndef TESTS_BACKEND_CPU_RANDOM_CODE_H
#define TESTS_BACKEND_CPU_RANDOM_CODE_H

#include "ir/ir.h"

/* Its ports. All hold doubles, and all but the first three are written. */
enum {
    RANDOM_INPUTS, /* a row for each item */
    RANDOM_TABLE,  /* one row that all items share */
    RANDOM_LIST,   /* RANDOM_WIDTH rows of one column, which all items share; whole numbers */
    RANDOM_OUTPUTS,
    RANDOM_ARRAY,  /* a local array, stored whole */
    RANDOM_SUMS,   /* the same, but bound code sums it over the items that have not failed */
    RANDOM_TOTALS, /* RANDOM_WIDTH rows of one column for each item, to which regions add */
    RANDOM_STATUS, /* only in bound code */
    RANDOM_PORTS,
    RANDOM_WIDTH = 5
};

/* Writes a function. Unless it is `approximate`, it gives the same bits on every executor. */
void random_function(uint64_t seed, bool approximate, ad_ir *function);

/* Binds such a function. The list then holds int32, and every item makes the draws of item 0. */
void bind_random_function(const ad_ir *function, ad_ir *bound);

#endif
