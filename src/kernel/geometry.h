/* The geometry of a loop: boxes of items, and the elements that they touch. */
#ifndef AD_KERNEL_GEOMETRY_H
#define AD_KERNEL_GEOMETRY_H

#include "view/view.h"

#include <adtape/loop.h>

/* Dimensions beyond a loop's rank have the range [0, 1). */
typedef struct ad_box {
    ad_range along[AD_MAX_RANK];
} ad_box;

/* 0 if any range is empty. */
int64_t ad_box_size(const ad_box *box);
ad_box ad_box_intersection(const ad_box *a, const ad_box *b);
ad_box ad_box_hull(const ad_box *a, const ad_box *b);
ad_box ad_box_shifted(const ad_box *box, const int64_t *shift);

/* constant + the sum of slopes[d] * index[d]. */
typedef struct ad_affine {
    int64_t constant, coefficients[AD_MAX_RANK];
} ad_affine;

/* The one dimension that it depends on; AD_NO_DIMENSION or AD_MANY_DIMENSIONS. */
enum {
    AD_NO_DIMENSION = -1,
    AD_MANY_DIMENSIONS = -2
};
int ad_affine_dimension(const ad_affine *form);

/* Around its values in a box that is not empty. */
ad_range ad_affine_range(const ad_affine *form, const ad_box *box);

/* The indices in its one dimension at which the form is not negative. */
ad_range ad_affine_solve(const ad_affine *form);

/* One element for each item. */
typedef struct ad_access {
    uint32_t slot; /* numbers the view */
    bool indirect; /* the code computes where; else `index` says */
    ad_affine index[AD_MAX_RANK];
    ad_box domain; /* holds every item that needs it; unless scattered, all of them are in range */
} ad_access;

/* The element's offset in the view. Dimensions in which the domain is flat may have any slope. */
ad_affine ad_access_offset(const ad_access *access, const ad_view *view);

/* Borrows the elements touched, as a view with a dimension for each of the box's,
 * turned round where the offset falls. For a scattered access it is the whole view. */
ad_view ad_access_region(const ad_access *access, const ad_view *view);

#endif
