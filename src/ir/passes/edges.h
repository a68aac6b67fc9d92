/* What an executor may ask about the discontinuities of its code. See edges.c. */
#ifndef AD_IR_PASSES_EDGES_H
#define AD_IR_PASSES_EDGES_H

#include "ir/ir.h"

/* For each instruction, bit k says that a few ULP in operand k could carry it across an edge. The
 * caller frees the array, which is NULL if memory is short. */
uint8_t *ad_ir_edge_operands(const ad_ir *ir);

#endif
