/* Moving values, unseen by any tape or watch. */
#ifndef AD_VIEW_STATE_COPY_H
#define AD_VIEW_STATE_COPY_H

#include "view/view.h"

/* Between any views that ad_deep_copy accepts. */
ad_status ad_copy_values(const ad_view *destination, const ad_view *source);

/* Whether ad_copy_values would accept the views. */
ad_status ad_copy_check(const ad_view *destination, const ad_view *source);

/* Adds between floating views of one shape and space, which do not overlap. */
ad_status ad_add_values(const ad_view *destination, const ad_view *source);

ad_status ad_zero_values(const ad_view *view);

#endif
