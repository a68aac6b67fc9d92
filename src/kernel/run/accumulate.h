/* Adding views up in a fixed order, unrecorded. */
#ifndef AD_KERNEL_RUN_ACCUMULATE_H
#define AD_KERNEL_RUN_ACCUMULATE_H

#include "view/view.h"

/* Adds each element of the source to the target's, for views of equal extents in one
 * space. Along a dimension in which the target's stride is 0, it gains the sum. */
ad_status ad_view_accumulate(const ad_view *target, const ad_view *source);

/* Adds to the view's first element. */
ad_status ad_view_add_to_first(const ad_view *target, double value);

#endif
