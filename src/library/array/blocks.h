/* Tree reductions along one axis of a view, built from parallel loops.
 *
 * One item that walked the whole axis would leave a long vector to a single thread. So the axis is
 * cut into blocks of AD_BLOCK neighbours, one item reduces one block, and each level of the tree is
 * one parallel loop. An axis of 100 elements shrinks to 13, then 2, then 1. The order of operations
 * is fixed by the extent. */
#ifndef AD_LIBRARY_ARRAY_BLOCKS_H
#define AD_LIBRARY_ARRAY_BLOCKS_H

#include "library/array/walk.h"

enum {
    /* A larger block means fewer levels, and so fewer launches, but a longer unrolled body. */
    AD_BLOCK = 8,
    AD_BLOCK_LEVELS = 19 /* enough to bring the largest possible extent down to 1 */
};

/* One step of a reduction: combines the result so far with the next element. */
typedef ad_real (*ad_combine)(ad_real so_far, ad_real x);

/* Computes one level of the tree. *coarse becomes a temporary of doubles with one element for each
 * block of `fine`, and at least one: the block's elements combined in order, beginning with
 * `start`. The caller drops it, also after a failure. */
ad_status ad_blocks_reduce(const ad_view *fine, int axis, ad_combine combine, double start,
                           ad_view *coarse);

/* Repeats ad_blocks_reduce until the axis has one element. The caller drops *reduced. */
ad_status ad_blocks_reduce_all(const ad_view *x, int axis, ad_combine combine, double start,
                               ad_view *reduced);

/* One element of a block, as the body of a loop over blocks sees it. */
typedef struct ad_block_element {
    ad_walk_index index;
    ad_real exists; /* false in the part of the last block that lies beyond the view */
} ad_block_element;

/* Returns element k of the block with the loop index `block`, on an axis of `extent` elements. */
ad_block_element ad_block_element_of(const ad_walk *walk, const ad_real *block, int k,
                                     int64_t extent);

/* Returns the number of blocks that cover an axis of this extent. */
static inline int64_t ad_block_count(int64_t extent)
{
    return (extent + AD_BLOCK - 1) / AD_BLOCK;
}

#endif
