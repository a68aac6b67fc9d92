/* Reduces an axis block by block, with one parallel loop for each level of the tree. See
 * blocks.h. */
#include "library/array/blocks.h"

#include "base/error.h"
#include "base/memory.h"
#include "view/spec.h"

#include <adtape/branch.h>
#include <adtape/ops.h>

_Static_assert(AD_BLOCK == 8 && AD_MAX_ELEMENTS <= INT64_C(1) << 3 * AD_BLOCK_LEVELS,
               "the levels reach the top of any tree");

ad_block_element ad_block_element_of(const ad_walk *walk, const ad_real *block, int k,
                                     int64_t extent)
{
    const ad_real position = ad_add(ad_mul(block[walk->axis], AD_BLOCK), k);
    return (ad_block_element){.index = ad_walk_moved(walk, block, position),
                              .exists = ad_lt(position, extent)};
}

/* The positions of the two levels among the walk's views. */
enum {
    COARSE,
    FINE
};

typedef struct block_reduction {
    ad_walk walk;
    int64_t extent;
    ad_combine combine;
    double start;
} block_reduction;

static void reduce_block(const ad_real *block, void *user)
{
    block_reduction *reduction = user;
    ad_real so_far = ad_const(reduction->start);
    for (int k = 0; k < AD_BLOCK; k++) {
        const ad_block_element element =
            ad_block_element_of(&reduction->walk, block, k, reduction->extent);
        const ad_real x = ad_walk_load(&reduction->walk, FINE, element.index.at);
        so_far = ad_select(element.exists, reduction->combine(so_far, x), so_far);
    }
    ad_walk_store(&reduction->walk, COARSE, block, so_far);
}

ad_status ad_blocks_reduce(const ad_view *fine, int axis, ad_combine combine, double start,
                           ad_view *coarse)
{
    block_reduction reduction = {
        .extent = fine->spec.extents[axis], .combine = combine, .start = start};
    ad_view_spec spec = fine->spec;
    spec.type = AD_FLOAT64;
    spec.extents[axis] = AD_MAX(ad_block_count(reduction.extent), 1);
    AD_TRY(ad_view_temporary(&spec, coarse));
    ad_walk_plan(&reduction.walk, (ad_view[]){[COARSE] = *coarse, [FINE] = *fine}, 2, axis);
    return ad_parallel_for(reduction.walk.box, reduction.walk.rank, reduce_block, &reduction, NULL);
}

ad_status ad_blocks_reduce_all(const ad_view *x, int axis, ad_combine combine, double start,
                               ad_view *reduced)
{
    AD_TRY(ad_blocks_reduce(x, axis, combine, start, reduced));
    while (reduced->spec.extents[axis] > 1) {
        AD_SCOPED_VIEW fine = *reduced;
        AD_TRY(ad_blocks_reduce(&fine, axis, combine, start, reduced));
    }
    return AD_OK;
}
