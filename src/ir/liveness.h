/* Liveness: which values are needed, until when, and how they can share storage.
 *
 * A value is live from its instruction until its last use, and then its slot can serve another:
 *
 *                         last use   slot
 *     v1 = load port0[0]     3        0
 *     v2 = sin v1            3        1
 *     v3 = mul v1, v2        4        0
 *     v4:  store port1[0], v3
 *
 * A value that a loop uses from outside is needed again in each turn, so it lives to the loop's
 * end. So do the loop's bounds, its counter, its carries and their next values. */
#ifndef AD_IR_LIVENESS_H
#define AD_IR_LIVENESS_H

#include "ir/ir.h"

/* Given the instructions that are needed for their own sake, in an array with an entry for each
 * instruction, also marks all those that they depend on. Those include the brackets around
 * them, the next values of the carries that they use, and the writes to the arrays that they read.
 */
ad_status ad_ir_mark_needed(const ad_ir *ir, bool *needed);

/* For each instruction, the latest time at which one of its users runs, or 0 if it has none.
 *
 * times[i] says when instruction i runs, in the caller's own unit: a position in another order, or
 * the number of a segment or a kernel. An instruction with the time 0 keeps nothing alive. If
 * `times` is NULL, each runs at its own position. The caller frees the result, which is NULL if
 * memory is short. */
uint32_t *ad_ir_last_uses(const ad_ir *ir, const uint32_t *times);

/* A value that needs a slot from time `born` until time `dies`, when another may take it. */
typedef struct ad_lifetime {
    uint32_t born, dies;
    uint32_t slot;
} ad_lifetime;

/* Gives a slot to each value with born < dies, by a linear scan, and sets *slots to the number of
 * slots used. The values are in the order of their births, and die at `end` or before. */
ad_status ad_slots_assign(ad_lifetime *values, size_t count, uint32_t end, uint32_t *slots);

#endif
