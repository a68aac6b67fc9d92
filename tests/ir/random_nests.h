/* Random nests of loops, ifs and arrays, whose values are smooth almost everywhere and stay small.
 */
#ifndef TESTS_IR_RANDOM_NESTS_H
#define TESTS_IR_RANDOM_NESTS_H

#include "ir/passes/adjoint/item.h"

enum {
    NEST_WIDTH = 6 /* of the argument, and of the result */
};

/* Writes a function, and returns an item with NEST_WIDTH random numbers in each port. */
item random_nest(uint64_t seed, ad_ir *function);

#endif
