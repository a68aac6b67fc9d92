/* Loop interchange, for additions that many items make to the same elements from inside an inner
 * loop. The reverse of a product of matrices, or of a convolution, has those:
 *
 *     item (i, j):    s = c_adj[i][j];    for k:  a_adj[i][k] += s * b[k][j]
 *
 * If the term of one turn does not depend on the turns before it, the elements can be the items
 * instead. That takes two more bodies, which run before the first. One *saves* what the term needs
 * from outside the inner loop, and the other *sums*:
 *
 *     item (i, j):    saved[i][j] = c_adj[i][j]
 *     item (i, k):    t = 0;    for j:  t += saved[i][j] * b[k][j];    a_adj[i][k] += t
 *
 * The sums have a fixed order, and the memory is a few numbers for each item.
 *
 * A *point* is an item together with a turn of each loop around the addition. Each index of the
 * element has a *pivot*: a dimension of the points that becomes one of the new items. The other
 * dimensions become inner loops. An index such as i + k *slides*. The new item is then the index
 * itself, and the pivot i is computed from that and k. */
#ifndef AD_KERNEL_SCHEDULE_INTERCHANGE_H
#define AD_KERNEL_SCHEDULE_INTERCHANGE_H

#include "ir/regions.h"
#include "kernel/schedule/steps.h"

/* How one addition can be interchanged. */
typedef struct ad_interchange {
    ad_ref store;
    int dimensions; /* of the points: the items', and then one for each loop, from the outermost */
    ad_box points;
    /* By dimension of a loop: its opener, its counter as a function of the point, and whether every
     * item takes every turn in the box. */
    ad_ref loops[AD_MAX_RANK];
    ad_affine counters[AD_MAX_RANK];
    bool is_full[AD_MAX_RANK];
    /* By dimension: whether it is a pivot, and if it is that of an index that slides, that index.
     */
    bool is_pivot[AD_MAX_RANK], slides[AD_MAX_RANK];
    ad_affine sliding[AD_MAX_RANK];
    /* The addition as the new items make it. Their dimensions are those of the pivots. */
    ad_access access;
} ad_interchange;

/* Finds out whether the body's store, an addition inside a region, can be interchanged at about the
 * cost of its own loop. If so, it sets *possible and fills in *x. */
ad_status ad_interchange_plan(const ad_body *body, const ad_regions *regions, ad_ref store,
                              const ad_view *view, ad_interchange *x, bool *possible);

/* Writes the two bodies for `count` additions that lie in one region and have the same new items.
 * The saved values are a vector of *saved_count doubles, in slot `saved_slot`. The bodies must
 * start as zeros, and be freed also after a failure. */
ad_status ad_interchange_write(const ad_body *body, const ad_regions *regions,
                               const ad_interchange *x, size_t count, uint32_t saved_slot,
                               int64_t *saved_count, ad_body *saving, ad_body *summing);

#endif
