/* Writes the new code: a copy of the old, in which each planned range is a loop. */
#ifndef AD_IR_REROLL_WRITE_H
#define AD_IR_REROLL_WRITE_H

#include "ir/reroll/plan.h"

/* An access whose index the writer has clamped to its array, and the index that it was given. */
typedef struct ad_clamped_access {
    ad_ref access, index;
} ad_clamped_access;

/* The new code, with its dead instructions, and what the comparison must know of it. */
typedef struct ad_rolled {
    ad_builder builder;
    /* The loops, ifs, arrays and conjunctions of guards that have no counterpart in the old code.
     */
    AD_VECTOR(ad_ref) added;
    AD_VECTOR(ad_clamped_access) clamped;
} ad_rolled;

/* Writes the code. The plans are in its order, and do not overlap. `rolled` must be freed after a
 * failure too. */
ad_status ad_write_loops(const ad_outline *outline, const ad_loop_plan *plans, size_t count,
                         ad_rolled *rolled);

/* Frees the code and the lists. AD_SCOPED_ROLLED does so at the end of the block. */
void ad_rolled_free(ad_rolled *rolled);
#define AD_SCOPED_ROLLED __attribute__((cleanup(ad_rolled_free))) ad_rolled

#endif
