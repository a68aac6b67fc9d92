/* A reference interpreter for the IR, written to be plainly right. It runs one item of code in
 * function or primitive form, and fails the test if the code breaks a promise that executors rely
 * on: an index out of range, a read of an element that was never set, too many turns. */
#ifndef TESTS_IR_EVALUATE_H
#define TESTS_IR_EVALUATE_H

#include "ir/ir.h"

/* What one item did. */
typedef struct evaluation {
    ad_item_status status; /* of its first failed guard or check */
    uint64_t instructions; /* how many it ran */
    size_t peak_elements;  /* the most that its local arrays held at once */
} evaluation;

/* ports[p] is the item's row of port p. An access with a row operand r is made r rows further on,
 * and a store of that kind, or within a region, adds. Draws are those of item 0 with the seed 0. */
evaluation evaluate_item(const ad_ir *ir, double *const *ports);

#endif
