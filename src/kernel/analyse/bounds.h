/* What bounds.c, which proves accesses in range, shares with index_faults.c, which checks the
 * others at run time. Both must agree on where a value is *needed*: where it reaches a store, a
 * term, a check, or the bounds or the condition of a region, and no select or logical operation on
 * the way leaves it unused. */
#ifndef AD_KERNEL_ANALYSE_BOUNDS_H
#define AD_KERNEL_ANALYSE_BOUNDS_H

#include "kernel/analyse/analysis.h"

/* The condition under which an instruction needs one of its operands. */
typedef struct ad_gate {
    enum {
        AD_GATE_OPEN,
        AD_GATE_IF,     /* `value` is not 0 */
        AD_GATE_UNLESS, /* it is 0 */
        /* The *precondition* of `value` holds: the part of that conjunction which needs no load. */
        AD_GATE_PRECONDITION
    } kind;
    ad_ref value;
} ad_gate;

/* Returns the gate of operand k. `depths` gives the longest chain of loads behind each value. */
ad_gate ad_operand_gate(const ad_instr *code, const uint32_t *depths, ad_ref user, int k);

/* Copies the code, and makes the loop fail where an item needs an element that is out of range.
 * Only the accesses that are `doubtful` are checked. */
ad_status ad_analysis_add_index_faults(ad_analysis *a, const uint32_t *depths,
                                       const bool *doubtful);

#endif
