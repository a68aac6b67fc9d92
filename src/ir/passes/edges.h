/* What an executor may ask about the edges of its code: the places where an operation jumps or its
 * domain ends. edges.c explains them. */
#ifndef AD_IR_PASSES_EDGES_H
#define AD_IR_PASSES_EDGES_H

#include "ir/ir.h"

/* Returns an entry for each instruction, in which bit k says that an error of a few ULP in operand
 * k could carry the instruction across an edge. The caller frees the array, which is NULL if memory
 * is short. */
uint8_t *ad_ir_edge_operands(const ad_ir *ir);

#endif
