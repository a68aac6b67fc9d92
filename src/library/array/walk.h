/* A *walk* is the iteration space of one elementwise parallel loop over several views.
 *
 * Dimensions are put in the first view's memory order, and merged where all views allow it. Two
 * dense 20 x 30 matrices of the same layout become vectors of 600, for example. So views of
 * different layouts and ranks share compiled code, and neighbouring iterations touch neighbouring
 * memory. A dimension with the stride 0 is a broadcast, and is left out of that view's index. */
#ifndef AD_LIBRARY_ARRAY_WALK_H
#define AD_LIBRARY_ARRAY_WALK_H

#include "view/view.h"

#include <adtape/loop.h>

enum {
    AD_NO_AXIS = -1,
    AD_WALK_VIEWS = 17 /* a destination and the 16 sources that ad_view_map allows */
};

/* A box for ad_parallel_for, and the views reshaped to match it. */
typedef struct ad_walk {
    ad_range box[AD_MAX_RANK];
    size_t rank;
    int axis;     /* the dimension of the box that ad_walk_plan's `axis` became, or AD_NO_AXIS */
    size_t count; /* of the views */
    ad_view views[AD_WALK_VIEWS];    /* borrowed, and without their broadcast dimensions */
    unsigned indexed[AD_WALK_VIEWS]; /* a bit for each dimension of the box that the view has */
} ad_walk;

/* Plans a walk over the extents of the first view. `axis` is the dimension along which the caller
 * reduces, scans or gathers, or AD_NO_AXIS. The caller computes positions along it, so it is never
 * merged with another dimension. In all other dimensions, the views have the same extents. */
void ad_walk_plan(ad_walk *walk, const ad_view *views, size_t count, int axis);

/* In the body of a loop over the walk's box, these load, assign and add to the element of view k at
 * the loop's index. */
ad_real ad_walk_load(ad_walk *walk, size_t k, const ad_real *index);
void ad_walk_store(ad_walk *walk, size_t k, const ad_real *index, ad_real value);
void ad_walk_add(ad_walk *walk, size_t k, const ad_real *index, ad_real value);

/* An index into a walk's box, which can be returned by value. */
typedef struct ad_walk_index {
    ad_real at[AD_MAX_RANK];
} ad_walk_index;

/* Returns the index with its position along the walk's axis replaced. */
ad_walk_index ad_walk_moved(const ad_walk *walk, const ad_real *index, ad_real position);

/* Returns the view, broadcast along a new dimension of this extent at `axis`. Here and below, the
 * result is borrowed: it has no reference to the buffer, and must not be dropped. */
ad_view ad_view_repeated(const ad_view *view, int axis, int64_t extent);

/* Returns the slice at position 0 of the axis, without that dimension. */
ad_view ad_view_first_slice(const ad_view *view, int axis);

#endif
