/* Tables that are only read, and the search for a number among knots. */
#ifndef AD_IR_SEARCH_H
#define AD_IR_SEARCH_H

#include "ir/builder.h"

/* Gives an array that holds the entries, and that the caller will not write. If all of them are
 * constants it is AD_CONSTANTS, which can be searched faster. Otherwise it is a local array, for
 * ad_ir_simplify_tables to improve. `size` is at least 1. */
ad_ref ad_emit_table(ad_builder *builder, const ad_ref *entries, uint32_t size);

/* Gives the interval of x in an array of knots, as an integer. If the knots rise, it is the last
 * k <= size - 2 with knots[k] <= x, or else 0, as it is for a NaN. For any knots it is what this
 * search finds, so it is never out of range:
 *
 *     k = 0;
 *     for (n = size - 1; n > 1; n -= n / 2)
 *         if (knots[k + n / 2] <= x)
 *             k += n / 2;
 *
 * The code has no branch. Its length is logarithmic in the size, or for most constant knots, fixed.
 */
ad_ref ad_emit_search(ad_builder *builder, ad_ref knots, ad_ref x);

#endif
