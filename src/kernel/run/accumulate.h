/* Adds one view to another in a fixed order, without recording. Pullbacks use this to add to
 * adjoints, and launch plans to add their temporaries. */
#ifndef AD_KERNEL_RUN_ACCUMULATE_H
#define AD_KERNEL_RUN_ACCUMULATE_H

#include "view/view.h"

/* Adds each element of the source to that of the target. The views have equal extents and lie in
 * one space. Along a dimension in which the target's stride is 0, its element gains the sum of
 * all. */
ad_status ad_view_accumulate(const ad_view *target, const ad_view *source);

/* Adds a number to the view's first element. */
ad_status ad_view_add_to_first(const ad_view *target, double value);

#endif
