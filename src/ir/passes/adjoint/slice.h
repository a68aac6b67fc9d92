/* Slices: what one region needs from outside in order to compute some of its values again.
 *
 *     v3 = loop 0, n
 *       v4 = carry s, of v3
 *       v5 = carry 1, of v3
 *       v6 = add v4, v5
 *       v7 = mul v5, x                 the slice of v7 holds v5 and v7, and its inputs are x and 1
 *       ...
 *
 * A slice follows a carry to its next value, an array to the region's writes of it, and anything in
 * an inner region to that region's bounds and stop condition. */
#ifndef AD_IR_PASSES_ADJOINT_SLICE_H
#define AD_IR_PASSES_ADJOINT_SLICE_H

#include "ir/regions.h"

/* One slice at a time, of any region of one function. All-zero bytes can be freed. */
typedef struct ad_code_slice {
    const ad_ir *function;
    const ad_regions *regions;
    /* For an array, the last write to it, and for a write, the one before it. For a carry, its
     * next. */
    ad_ref *fed_from;
    ad_ref opener;
    uint32_t number; /* of the current slice */
    uint32_t *marks; /* for each instruction, the number of the last slice that held it */
    ad_ref *members; /* what the slice holds, which includes its inputs */
    size_t count;
} ad_code_slice;

/* Prepares to slice the function. The slice must be freed after a failure too. */
ad_status ad_slice_init(ad_code_slice *slice, const ad_ir *function, const ad_regions *regions);

void ad_slice_free(ad_code_slice *slice);

/* Empties the slice, and makes it one of this region. */
void ad_slice_begin(ad_code_slice *slice, ad_ref opener);

/* Adds an instruction and all that it needs. The inputs are the members before the opener. The
 * region's own bounds and stop condition are added only by adding its end. */
void ad_slice_add(ad_code_slice *slice, ad_ref i);

/* Whether the local array is written at a position from `first` to `last`. */
bool ad_is_written_between(const ad_code_slice *slice, ad_ref array, ad_ref first, ad_ref last);

#endif
