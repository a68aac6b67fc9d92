/* ad_view_prefix_sum, in linear work and a fixed order of additions.
 *
 * On the way up a tree, each level holds the totals of the blocks below it. On the way down, each
 * block is scanned, starting from the sum of all that precedes it. With blocks of 2:
 *
 *     source                   1  2 | 3  4  | 5  6
 *     totals of the blocks     3    | 7     | 11
 *     their exclusive scan     0    | 3     | 10
 *     destination              1  3 | 6  10 | 15 21
 *
 * The pullback is the same scan from the other end, so no values are saved. */
#include "kernel/integers.h"
#include "library/array/blocks.h"
#include "library/array/linear.h"
#include "library/array/operands.h"
#include "library/array/operation.h"
#include "tape/tape.h"

#include <adtape/array.h>
#include <adtape/branch.h>
#include <adtape/ops.h>

typedef struct scan {
    int axis;
    bool exclusive, reverse;
    bool adds; /* the sums are added to the destination, not assigned */
} scan;

/* Positions among the views of a walk (walk.h). The first two are also positions among the views of
 * the ad_operation. BEFORE holds the sum of all that precedes each block, and is absent if there is
 * only one block. */
enum {
    DESTINATION,
    SOURCE,
    BEFORE
};

typedef struct block_scan {
    ad_walk walk;
    int64_t extent;
    scan how;
} block_scan;

static void scan_block(const ad_real *block, void *user)
{
    block_scan *level = user;
    ad_walk *walk = &level->walk;
    ad_real sum = walk->count > BEFORE ? ad_walk_load(walk, BEFORE, block) : ad_const(0);
    for (int step = 0; step < AD_BLOCK; step++) {
        const int k = level->how.reverse ? AD_BLOCK - 1 - step : step;
        const ad_block_element element = ad_block_element_of(walk, block, k, level->extent);
        const ad_real x = ad_walk_load(walk, SOURCE, element.index.at);
        const ad_real next = ad_add(sum, ad_select(element.exists, x, 0));
        ad_where_begin(element.exists);
        (level->how.adds ? ad_walk_add : ad_walk_store)(walk, DESTINATION, element.index.at,
                                                        level->how.exclusive ? sum : next);
        ad_where_end();
        sum = next;
    }
}

/* Scans all blocks of one level. `before` has no buffer if there is only one block. */
static ad_status scan_blocks(const ad_view *destination, const ad_view *source,
                             const ad_view *before, scan how)
{
    block_scan level = {.extent = source->spec.extents[how.axis], .how = how};
    const ad_view views[] = {[DESTINATION] = *destination, [SOURCE] = *source, [BEFORE] = *before};
    ad_walk_plan(&level.walk, views, before->buffer ? 3 : 2, how.axis);
    level.walk.box[level.walk.axis].end = ad_block_count(level.extent);
    return ad_parallel_for(level.walk.box, level.walk.rank, scan_block, &level, NULL);
}

/* The totals of the blocks at each level up to `top`. Level 0 is the source. */
typedef struct tree {
    ad_view levels[AD_BLOCK_LEVELS];
    int top;
} tree;

static void tree_drop(tree *totals)
{
    for (int level = 0; level <= totals->top; level++)
        ad_view_drop(&totals->levels[level]);
}

/* Adds integers, and fails the loop at 2^53. A block's total can reach that, and be rounded, even
 * though no prefix does. */
static ad_real add_exactly(ad_real so_far, ad_real x)
{
    const ad_real sum = ad_add(so_far, x);
    ad_require_exact(sum);
    return sum;
}

static ad_status scan_views(const ad_view *destination, const ad_view *source, scan how)
{
    __attribute__((cleanup(tree_drop))) tree totals = {.levels = {ad_view_hold(source)}};
    const bool exact = ad_holds_integers(source) && ad_holds_integers(destination);
    while (totals.levels[totals.top].spec.extents[how.axis] > AD_BLOCK) {
        const ad_view *fine = &totals.levels[totals.top++];
        AD_TRY(ad_blocks_reduce(fine, how.axis, exact ? add_exactly : ad_add, 0,
                                &totals.levels[totals.top]));
    }
    const scan between = {.axis = how.axis, .exclusive = true, .reverse = how.reverse};
    AD_SCOPED_VIEW before = {0};
    for (int level = totals.top; level > 0; level--) {
        AD_SCOPED_VIEW above = before;
        AD_TRY(ad_view_temporary_like(&totals.levels[level], source->spec.space, &before));
        AD_TRY(scan_blocks(&before, &totals.levels[level], &above, between));
    }
    return scan_blocks(destination, source, &before, how);
}

static ad_status forward(ad_operation *operation)
{
    const ad_operation_view *views = operation->views;
    return scan_views(&views[DESTINATION].values, &views[SOURCE].values,
                      *(const scan *)operation->spec.user);
}

static ad_status pullback(ad_operation *operation)
{
    const ad_operation_view *views = operation->views;
    scan how = *(const scan *)operation->spec.user;
    how.reverse = !how.reverse;
    how.adds = true;
    return scan_views(&views[SOURCE].adjoint, &views[DESTINATION].adjoint, how);
}

static const char name[] = "ad_view_prefix_sum";

static ad_status record(const ad_view *destination, const ad_view *x, const void *how)
{
    static const ad_operation_kind kind = {.forward = forward, .pullback = pullback};
    ad_view sums = *destination;
    AD_SCOPED_VIEW source = {0};
    AD_TRY(ad_view_unaliased(x, destination, &source));
    return ad_operation_run(
        &kind,
        &(ad_user_kernel_spec){.name = name, .user = (void *)how, .user_bytes = sizeof(scan)},
        AD_USER_VIEWS({&sums, AD_OVERWRITES}, {&source, AD_READS}), NULL, 0, NULL, 0);
}

static ad_status prefix_sum(const ad_view *destination, const ad_view *x, int axis,
                            const ad_prefix_options *options)
{
    AD_TRY(ad_check_destination(name, destination));
    AD_TRY(ad_check_axis(name, x, axis));
    AD_TRY(ad_check_alike(name, destination, x, AD_NO_AXIS));
    const scan how = {.axis = axis, .exclusive = options->exclusive, .reverse = options->reverse};
    return ad_linear_apply(name, record, destination, x, &how);
}

ad_status ad_view_prefix_sum(ad_view *destination, ad_view *x, int axis,
                             const ad_prefix_options *options)
{
    return ad_tape_keep_error(
        prefix_sum(destination, x, axis, options ? options : &(ad_prefix_options){0}));
}
