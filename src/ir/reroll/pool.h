/* Merges local arrays into one, so that turns which use different arrays differ only in an index:
 *
 *     v1 = array (size 30)                 v1 = array (size 60)
 *     v2 = array (size 30)
 *     v7 = get v1, k               ->      v7 = get v1, k
 *     v9 = get v2, k                       v9 = get v1, (iadd k, 30)
 *
 * Such turns come from a table of computed values for each period of a model, or from two tables
 * that change places. An array takes the elements of an earlier one of its size that is dead. */
#ifndef AD_IR_REROLL_POOL_H
#define AD_IR_REROLL_POOL_H

#include "ir/ir.h"

/* Writes code in which the arrays outside regions that have a fixed size, start unset and are not
 * stored whole, are one. If there are not two of them, *pooled is left empty. */
ad_status ad_ir_pool_arrays(const ad_ir *ir, ad_ir *pooled);

#endif
