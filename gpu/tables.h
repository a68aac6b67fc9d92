/* Warps' tables: how the GPU sums an array over the items without giving each item a copy.
 *
 * The adjoint of a shared table is a zeroed array, to which an item only adds, and which is then
 * summed over the items. So the items of a warp can all add to one array, the warp's *table*, whose
 * elements are then the warp's partial results. tables.cuh fixes the order of those additions.
 *
 * The terms of an item that the sum skips must not reach the table. An item that has failed adds
 * none, and any other skip is moved to the terms:
 *
 *     v1 = array 700, zeroed                 v1 = array 700, zeroed
 *     v2 = loop 0, n                         v2 = lt x, 0
 *       v5:  add_to v1, v3, v4        ->     v3 = loop 0, n
 *     v6:  end of v2                           v6 = select v2, 0, v5
 *     v7 = lt x, 0                             v7:  add_to v1, v4, v6
 *     v8 = reduce_array v1, skip v7          v8:  end of v3
 *                                            v9 = reduce_array v1
 *
 * Whether an array is a table decides the bits of its sums, so it depends on neither the tier nor
 * an AD_REDUCE_ARRAY_M2. For the latter, each item has its own copy as well. */
#ifndef AD_GPU_TABLES_H
#define AD_GPU_TABLES_H

#include "ir/ir.h"

/* Moves skips to terms, as above, wherever they can be known before the first addition. */
ad_status ad_tables_mask_terms(ad_ir *ir);

/* For each instruction, whether it is an array that becomes a table. The caller frees the result,
 * which is NULL if memory is short. */
bool *ad_tables_find(const ad_ir *ir);

#endif
