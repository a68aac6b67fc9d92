/* Checks of the views that an array operation is given. `caller` begins each message. */
#ifndef AD_LIBRARY_ARRAY_OPERANDS_H
#define AD_LIBRARY_ARRAY_OPERANDS_H

#include "view/view.h"

ad_status ad_check_view(const char *caller, const ad_view *view);
ad_status ad_check_axis(const char *caller, const ad_view *view, int axis);

/* Also refuses a view that overlaps itself. */
ad_status ad_check_destination(const char *caller, const ad_view *view);

ad_status ad_check_same_space(const char *caller, const ad_view *a, const ad_view *b);

/* One space and equal extents, except along `axis`, which may be AD_NO_AXIS. */
ad_status ad_check_alike(const char *caller, const ad_view *a, const ad_view *b, int axis);

/* The source has the destination's number of tangents, or none. */
ad_status ad_check_tangent_counts(const char *caller, const ad_view *destination,
                                  const ad_view *source);

/* All that a reduction of x along the axis needs. */
ad_status ad_check_reduction(const char *caller, const ad_view *destination, const ad_view *x,
                             int axis);

/* Holds a zeroed view that, unlike a temporary, may have an adjoint. */
ad_status ad_view_scratch(const ad_view_spec *spec, ad_view *scratch);

/* Holds the source, or if it overlaps the destination, a copy that derivatives pass through. */
ad_status ad_view_unaliased(const ad_view *source, const ad_view *destination, ad_view *unaliased);

#endif
