/* Copies, sums and zeros on the memory of views. Nothing here is recorded, and nothing preserves
 * saved values (saved_values.h): a caller whose destination may have some calls ad_view_will_write
 * first. */
#ifndef AD_VIEW_STATE_COPY_H
#define AD_VIEW_STATE_COPY_H

#include "view/view.h"

/* Copies the values between any two views that ad_deep_copy accepts. They may overlap, and differ
 * in space, layout and type. */
ad_status ad_copy_values(const ad_view *destination, const ad_view *source);

/* Refuses the views if ad_copy_values would, and copies nothing. */
ad_status ad_copy_check(const ad_view *destination, const ad_view *source);

/* Adds the source to the destination. Both are floating views of one shape and space, and they do
 * not overlap. */
ad_status ad_add_values(const ad_view *destination, const ad_view *source);

/* Sets the view's elements to 0, and leaves the gaps between them alone. */
ad_status ad_zero_values(const ad_view *view);

#endif
