/* Unrolls the loops that index local arrays, so that scalar replacement can remove the arrays:
 *
 *     v1 = array (size 80)
 *     v2 = loop 0, 80                      v9 = mul v3, x          (v3 was element 0)
 *       v3 = get v1, v2            ->      v10 = mul v4, x
 *       v4 = mul v3, x                     ...
 *       v5:  set v1, v2, v4 */
#include "ir/passes/passes.h"

enum {
    /* Arrays of this many elements in all stay in a GPU's cache. */
    FEW_ELEMENTS = 16,
    /* The growths that are tried, each this many times the one before. The first suffices for
     * the arrays that one turn of a long loop declares, and leaves that loop rolled. */
    LEAST_GROWTH = 1 << 11,
    GROWTH_FACTOR = 8,
    MOST_GROWTH = 1 << 17,
    /* Much of a growth is indices, which fold away. The gradient of this many instructions takes
     * half a minute to compile. */
    MOST_INSTRUCTIONS = 50000
};

static uint64_t count_elements(const ad_ir *ir)
{
    uint64_t count = 0;
    for (size_t i = 0; i < ir->code.count; i++)
        count += ir->code.items[i].kind == AD_ARRAY ? ir->code.items[i].size : 0;
    return count;
}

ad_status ad_ir_unroll_arrays_away(const ad_ir *ir, ad_ir *unrolled)
{
    if (count_elements(ir) <= FEW_ELEMENTS)
        return AD_OK;
    for (size_t growth = LEAST_GROWTH; growth <= MOST_GROWTH; growth *= GROWTH_FACTOR) {
        AD_SCOPED_IR attempt = {0};
        AD_TRY(ad_ir_unroll(ir, growth, &attempt));
        if (!count_elements(&attempt) && attempt.code.count <= ir->code.count + MOST_INSTRUCTIONS) {
            ad_ir_move(&attempt, unrolled);
            break;
        }
    }
    return AD_OK;
}
