/* Running one loop over the elements of several views. Dimensions are put in the
 * first view's memory order and merged where all views allow, so that layouts
 * and ranks share kernels, and neighbouring items touch neighbouring memory. */
#ifndef AD_LIBRARY_ARRAY_WALK_H
#define AD_LIBRARY_ARRAY_WALK_H

#include "view/view.h"

#include <adtape/loop.h>

enum {
    AD_NO_AXIS = -1,
    AD_WALK_VIEWS = 17
};

typedef struct ad_walk {
    ad_range box[AD_MAX_RANK];
    size_t rank;
    int axis; /* where the given axis went */
    size_t count;
    ad_view views[AD_WALK_VIEWS];    /* borrowed, and without the dimensions that they repeat in */
    unsigned indexed[AD_WALK_VIEWS]; /* a bit for each dimension of the box that the view has */
} ad_walk;

/* The box is that of the first view. The others have its extents, except along
 * `axis`, which is kept as a dimension of its own. */
void ad_walk_plan(ad_walk *walk, const ad_view *views, size_t count, int axis);

/* For the body of a loop over the walk's box: element `index` of view k. */
ad_real ad_walk_load(ad_walk *walk, size_t k, const ad_real *index);
void ad_walk_store(ad_walk *walk, size_t k, const ad_real *index, ad_real value);
void ad_walk_add(ad_walk *walk, size_t k, const ad_real *index, ad_real value);

/* The index with another position along the axis. */
typedef struct ad_walk_index {
    ad_real at[AD_MAX_RANK];
} ad_walk_index;
ad_walk_index ad_walk_moved(const ad_walk *walk, const ad_real *index, ad_real position);

/* Borrows the view with a new dimension at `axis`, in which it repeats. */
ad_view ad_view_repeated(const ad_view *view, int axis, int64_t extent);

/* Borrows the first layer along the axis, without that dimension. */
ad_view ad_view_layer(const ad_view *view, int axis);

#endif
