/* Loop rerolling: finds the repeats that a loop in plain C leaves in a recording, and makes a loop
 * of them again. Values keep their bits.
 *
 *     v2 = mul v1, 0.9                     v2 = constants [0.9, 0.7, ...]
 *     v3 = load port1[0]                   v3 = columns port1[0 ... 99]
 *     v4 = add v2, v3                      v4 = loop 0, 100
 *     v5 = mul v4, 0.7            ->         v5 = carry v1, of v4
 *     v6 = load port1[1]                     v7 = mul v5, (get v2, v4)
 *     v7 = add v5, v6                        v9 = add v7, (get v3, v4)
 *     ...                                    v10:  next v9, of v5
 *
 * The pass works in rounds. Each makes loops of ranges that do not overlap, and the next looks in
 * their bodies and in what was left, which finds nested loops. A round has these steps:
 *
 *     outline.h    separates the statements from the leaves, which may differ between turns
 *     repeats.h    proposes ways to cut ranges of statements into turns
 *     align.h      aligns the turns of one proposal, which gives the statements of the body
 *     plan.h       finds, for each operand in the body, a term that gives its value in every turn
 *     choose.h     prices the plans, and picks those that pay
 *     rows.h       makes a nest of a loop whose indices go in rows
 *     write.h      writes the new code
 *     compare.h    checks it against the old, which is kept if the two differ
 *
 * The steps up to the choice only affect how good the loops are. The comparison alone makes them
 * right. Where the rounds leave long code with local arrays, they are tried again after pool.h,
 * which checks its own work. */
#ifndef AD_IR_REROLL_REROLL_H
#define AD_IR_REROLL_REROLL_H

#include "ir/ir.h"

/* Which repeats are worth a loop. Short code compiles sooner and stays in the instruction cache,
 * but a loop has indices to compute, and keeps in memory what straight code has in registers. */
typedef struct ad_reroll_policy {
    size_t least_run;      /* a range of fewer instructions is left as it is */
    size_t worth_doubling; /* removing this many instructions is worth twice the operations */
    bool may_vary_bounds;  /* the turns of an inner loop may depend on the outer counter */
} ad_reroll_policy;

/* Rerolls code in function form, which has no dead code and no reverse sweep. Sets *rolled to
 * whether it made any loop. ad_ir_hoist should follow if it did. */
ad_status ad_ir_reroll(ad_ir *function, ad_reroll_policy policy, bool *rolled);

/* The same for code that may be differentiated. It keeps the limits at roots: see limits.c. */
ad_status ad_ir_reroll_with_limits(ad_ir *function, ad_reroll_policy policy, bool *rolled);

#endif
