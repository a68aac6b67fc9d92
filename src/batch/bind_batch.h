/* Binds a program to a batch's views: writes the code, in bound form (ir/ir.h), that an executor
 * runs for the batch.
 *
 * A program loads arguments, checks guards and stores results, and knows nothing of views. Binding
 * differentiates it if asked, and chooses the kind of each access from its view. It also turns the
 * guards into a status that is computed like any other value, so executors need not know of them.
 * With a shared argument a, rows x and a summed result y:
 *
 *     a = load 0                a = uniform 0
 *     x = load 1                x = load 1
 *     guard c           ->      d = not c                        the item has diverged
 *     y = mul a, x              y = mul a, x
 *     store 2, y                reduce add 2, (select d, 0, y)   a row would get NaN in place of 0
 *                               tally d
 *
 * A *tally* counts the items for which its operand is true. Another one counts the items that have
 * an output that is not finite.
 *
 * In code with regions, arrays or checks, a guard becomes a check instead, so that an item that has
 * diverged enters no more regions. An item that fails any check counts as diverged. Outputs depend
 * on that, so they are all stored after the last check. */
#ifndef AD_BATCH_BIND_BATCH_H
#define AD_BATCH_BIND_BATCH_H

#include "batch/binding.h"

/* What the bound code counts, as indices of a launch's tallies. Each is a number of items. */
enum {
    AD_TALLY_DIVERGED,
    AD_TALLY_NONFINITE,
    AD_TALLY_INEXACT_INTEGERS /* those that load an int64 which a double may not hold */
    /* Then come the items that have failed a check of the program, each tally at the index that
     * equals their ad_item_status. AD_TALLY_DIVERGED counts them too. */
};
_Static_assert((int)AD_TALLY_INEXACT_INTEGERS < (int)AD_ITEM_BAD_INDEX &&
                   (int)AD_ITEM_ENDLESS < (int)AD_TALLY_NONFINITE_TOTALS,
               "each status of a check needs a tally of its own");

/* All that the bound code depends on, besides the program. It is the key of the program's cache
 * of plans, so it must have no padding. The key ends after the last port that is in use. */
typedef struct ad_batch_signature {
    bool differentiate;
    bool on_gpu;
    bool relax;       /* leave out the repairs of products: see ir/passes/relax.h */
    bool uncounted;   /* as in ad_binding */
    bool has_row;     /* the sums go to a row (sums.h), and not to their views */
    bool has_moments; /* as in ad_sum_layout */
    struct {
        bool present;
        bool shared;   /* the view has rank 1: all items read it, or are summed into it */
        uint8_t type;  /* an ad_type */
        uint8_t order; /* an ad_order */
    } ports[AD_MAX_BATCH_PORTS];
} ad_batch_signature;

/* Writes the code for ad_plans_get. The key is an ad_batch_signature, and the context is the
 * program. */
ad_plan_writer ad_bind_batch;

#endif
