/* What the GPU's code generator asks about an integer that indexes an array, numbers a draw or
 * bounds a loop. */
#ifndef AD_GPU_INDICES_H
#define AD_GPU_INDICES_H

#include "ir/ir.h"

/* An integer as another one plus a constant. The base of a constant is AD_REF_ZERO. */
typedef struct ad_split_index {
    ad_ref base;
    int64_t offset;
} ad_split_index;

/* Takes the constants off a sum. */
ad_split_index ad_index_split(const ad_ir *ir, ad_ref index);

/* Takes off a sum the terms that are the same for all items in step, as `same` says of each
 * instruction. Returns AD_REF_ZERO if nothing is left. */
ad_ref ad_index_varying_part(const ad_ir *ir, const bool *same, ad_ref index);

/* Gives what the index gains when the loop's counter gains 1. False if that is no constant. */
bool ad_index_stride(const ad_ir *ir, ad_ref index, ad_ref loop, int64_t *stride);

/* Whether an integer is sure to fit 32 bits, in which a GPU computes at least twice as fast. */
bool ad_index_is_narrow(const ad_ir *ir, ad_ref integer);

/* Whether the counter of a loop starts at the greatest of the lanes' upper bounds, as regions.h
 * says of items in step. `same` is as above. */
static inline bool ad_starts_at_greatest_bound(const ad_instr *loop, const bool *same)
{
    return loop->descending && same[loop->args[AD_LOWER_BOUND]] &&
           !same[loop->args[AD_UPPER_BOUND]];
}

#endif
