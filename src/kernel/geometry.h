/* The geometry of a parallel loop (loop.h): boxes of items, which are its iterations, affine
 * functions of their indices, and the elements of a view that an access touches. */
#ifndef AD_KERNEL_GEOMETRY_H
#define AD_KERNEL_GEOMETRY_H

#include "view/view.h"

#include <adtape/loop.h>

/* A rectangular set of indices. Dimensions beyond a loop's rank have the range [0, 1). */
typedef struct ad_box {
    ad_range along[AD_MAX_RANK];
} ad_box;

/* Returns the number of indices in the box: 0 if any range is empty, and at most INT64_MAX. */
int64_t ad_box_size(const ad_box *box);

/* Returns the indices that lie in both boxes. */
ad_box ad_box_intersection(const ad_box *a, const ad_box *b);

/* Returns the smallest box that contains both. An empty box adds nothing. */
ad_box ad_box_hull(const ad_box *a, const ad_box *b);

/* Whether the boxes have no index in common, since their ranges in some dimension have none. */
static inline bool ad_boxes_are_apart(const ad_box *a, const ad_box *b)
{
    for (int d = 0; d < AD_MAX_RANK; d++)
        if (a->along[d].end <= b->along[d].begin || b->along[d].end <= a->along[d].begin)
            return true;
    return false;
}

/* Returns the box, moved by shift[d] in each dimension d. */
ad_box ad_box_shifted(const ad_box *box, const int64_t *shift);

/* An affine function of an item's index: constant + the sum of coefficients[d] * index[d]. */
typedef struct ad_affine {
    int64_t constant, coefficients[AD_MAX_RANK];
} ad_affine;

/* What ad_affine_dimension returns for a function that does not depend on exactly one dimension. */
enum {
    AD_NO_DIMENSION = -1,
    AD_MANY_DIMENSIONS = -2
};

/* Returns the one dimension on which the function depends, or one of the two values above. */
int ad_affine_dimension(const ad_affine *affine);

/* Returns the smallest range that holds the function's values over a box, which must not be
 * empty. */
ad_range ad_affine_range(const ad_affine *affine, const ad_box *box);

/* For a function that depends on one dimension, returns the indices in that dimension at which it
 * is not negative. One end of the range is INT64_MIN or INT64_MAX. */
ad_range ad_affine_where_not_negative(const ad_affine *affine);

/* Says which element of a view each item touches, as x[i + 1] or x[indices[i]] does.
 *
 * The counter of each inner loop around the access is one more dimension of its domain, after those
 * of the items. So a[i][k], for a counter k, is as affine as a[i][j] is in a box of rank 2. */
typedef struct ad_access {
    uint32_t slot;     /* which view: its position in the loop's list of views */
    bool indirect;     /* it may touch any element, for all that analysis can tell */
    uint8_t from_data; /* a bit for each index that is not affine, and whose `index` is 0 */
    bool in_region;    /* it is made inside an inner loop or an if, and not once for the item */
    bool certain;      /* no such region leaves out any point of the domain */
    /* The turns in which a typical item makes it, or 0 if the data decide. */
    double turns;
    /* When the user's body last loads the element, and first stores to it. Each is a position in
     * that code, or 0 for never. All that one inner loop does counts as being at one time. */
    uint32_t last_read, first_write;
    ad_affine index[AD_MAX_RANK]; /* the element's index in each dimension of the view */
    /* A box that contains every item and turn which needs the element. Unless the access is
     * indirect, its element is in range at every point of this box. */
    ad_box domain;
} ad_access;

/* Whether the body's code computes the element's row, and tests its indices. */
static inline bool ad_access_has_row(const ad_access *access)
{
    return access->indirect || access->in_region;
}

/* Returns the items of the domain, without the turns, for a loop of this rank. */
ad_box ad_access_items(const ad_access *access, int rank);

/* Whether the access is sure to touch every element of its region, if it is not skipped. */
static inline bool ad_access_fills_region(const ad_access *access)
{
    return !access->indirect && access->certain;
}

/* Returns the offset in the view, in elements, of an affine access. The coefficient of a dimension
 * in which the domain has a single index may be anything. */
ad_affine ad_access_offset(const ad_access *access, const ad_view *view);

/* Returns the elements that the access touches, as a borrowed view with one element for each item
 * of its domain. Strides are never negative, so a dimension in which the offset falls is reversed.
 * For an indirect access, this is the whole view. */
ad_view ad_access_region(const ad_access *access, const ad_view *view);

#endif
