/* Checks and prepares the views that an array operation is given. `caller` is the name of the
 * public function, and begins each error message. */
#ifndef AD_LIBRARY_ARRAY_OPERANDS_H
#define AD_LIBRARY_ARRAY_OPERANDS_H

#include "view/view.h"

/* Refuses a NULL view. */
ad_status ad_check_view(const char *caller, const ad_view *view);

/* Refuses a NULL view, and an axis that the view lacks. */
ad_status ad_check_axis(const char *caller, const ad_view *view, int axis);

/* Refuses a NULL view, and one in which two elements share memory. */
ad_status ad_check_destination(const char *caller, const ad_view *view);

/* Refuses NULL views, and views in different memory spaces. */
ad_status ad_check_same_space(const char *caller, const ad_view *a, const ad_view *b);

/* Requires one space and equal extents, except along `axis`, which may be AD_NO_AXIS. */
ad_status ad_check_alike(const char *caller, const ad_view *a, const ad_view *b, int axis);

/* Requires that the source has as many tangents as the destination, or none. */
ad_status ad_check_tangent_counts(const char *caller, const ad_view *destination,
                                  const ad_view *source);

/* Requires that the destination can hold a reduction of x along the axis: it is in the same space,
 * and has the extents of x without that axis. */
ad_status ad_check_reduction(const char *caller, const ad_view *destination, const ad_view *x,
                             int axis);

/* Makes a dense, zeroed view for the caller to drop. Unlike one from ad_view_temporary, it may have
 * an adjoint. */
ad_status ad_view_scratch(const ad_view_spec *spec, ad_view *scratch);

/* Gives a view of the source's values that writes to the destination cannot change: the source
 * itself, or if the two overlap, a differentiable copy. The caller drops it. */
ad_status ad_view_unaliased(const ad_view *source, const ad_view *destination, ad_view *unaliased);

#endif
