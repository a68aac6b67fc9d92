/* Trees along an axis. A loop's body has no loop of its own, so an item takes one
 * block of a few neighbours, unrolled, and each level of the tree is one loop. */
#ifndef AD_LIBRARY_ARRAY_BLOCKS_H
#define AD_LIBRARY_ARRAY_BLOCKS_H

#include "library/array/walk.h"

enum {
    AD_BLOCK = 8,
    AD_BLOCK_LEVELS = 19 /* bring the largest extent down to 1 */
};

typedef ad_real (*ad_combine)(ad_real so_far, ad_real x);

/* Makes a temporary of doubles with an element for each block of `fine`, and at least
 * one: the block's elements combined in order, beginning with `start`. */
ad_status ad_blocks_reduce(const ad_view *fine, int axis, ad_combine combine, double start,
                           ad_view *coarse);

/* The same, until the axis has one element. */
ad_status ad_blocks_reduce_all(const ad_view *x, int axis, ad_combine combine, double start,
                               ad_view *reduced);

/* In a loop over blocks: the index of the block's element k, and whether the view has it. */
typedef struct ad_block_element {
    ad_walk_index index;
    ad_real exists;
} ad_block_element;
ad_block_element ad_block_element_of(const ad_walk *walk, const ad_real *block, int k,
                                     int64_t extent);

static inline int64_t ad_block_count(int64_t extent)
{
    return (extent + AD_BLOCK - 1) / AD_BLOCK;
}

#endif
