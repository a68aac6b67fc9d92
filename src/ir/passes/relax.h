/* The rule for redoing a NaN: run without repairs first, and run again if a NaN shows.
 *
 * Derivative code multiplies with *repaired* products, such as mulz and chain, which give 0 where a
 * factor of 0 meets an infinity or a NaN. A repair costs as much as the product, and is seldom
 * needed. Code with plain products in their place is *relaxed*:
 *
 *     x' = chain r', (mask s, c)    ->    x' = mul r', s
 *
 * A repair changes nothing but a NaN. So a relaxed product either has the same bits, or is NaN. If
 * that NaN is sure to reach a value that someone tests, then a run in which none shows has the bits
 * of the repaired code, and any other run can be done again with the repairs. The rule has three
 * parts. */
#ifndef AD_IR_PASSES_RELAX_H
#define AD_IR_PASSES_RELAX_H

#include "ir/ir.h"

#include <stdatomic.h>

/* Part 1: the plain operation for one with the flag AD_REPAIRED; any other is returned as it is.
 * The flag AD_PASSES_NAN says through which operations its NaN is then sure to travel.
 *
 * The CPU's compiled segments use this part alone. They test for a NaN within the segment, before
 * any of its effects, and redo that one vector. That serves loops too, which may overwrite their
 * inputs and so cannot run twice. */
ad_op ad_op_relaxed(ad_op op);

/* Part 2: relaxes each product whose NaN, where it matters, must reach a value that is stored or
 * reduced, or a derivative-only test ne(x, x). *changed tells whether there was one. Instructions
 * keep their positions, so masks that are no longer used stay until the code is pruned.
 *
 * Exported C with `plain_products` stops here: it reports the NaN, and has no second run. */
ad_status ad_ir_relax(ad_ir *ir, bool *changed);

/* What is known of one piece of relaxed code. Threads may share it. */
typedef struct ad_relaxation {
    bool changed;              /* ad_ir_relax dropped a repair */
    atomic_bool needs_repairs; /* a run has shown that the repairs make a difference */
} ad_relaxation;

/* Runs the relaxed or the repaired code, and counts the items that have a result that is not
 * finite. A second run must overwrite all that the first wrote. */
typedef ad_status ad_relaxed_run(void *context, bool relaxed, int64_t *nonfinite);

/* Part 3: runs the relaxed code, and then the repaired code if a result was not finite. Once that
 * has helped, later calls go straight to the repaired code. Batches and workspaces run this way. */
static inline ad_status ad_run_with_repairs_if_needed(ad_relaxation *relaxation,
                                                      ad_relaxed_run *run, void *context)
{
    int64_t before = 0, after = 0;
    if (!atomic_load(&relaxation->needs_repairs)) {
        AD_TRY(run(context, true, &before));
        if (!before || !relaxation->changed)
            return AD_OK;
    }
    AD_TRY(run(context, false, &after));
    if (after < before)
        atomic_store(&relaxation->needs_repairs, true);
    return AD_OK;
}

#endif
