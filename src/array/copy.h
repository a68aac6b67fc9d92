#ifndef AD_ARRAY_COPY_H
#define AD_ARRAY_COPY_H

#include "view/view.h"

/* ad_deep_copy, of the values alone and unseen by any tape. */
ad_status ad_copy_values(const ad_view *destination, const ad_view *source);

/* Whether ad_copy_values would accept the views. */
ad_status ad_copy_check(const ad_view *destination, const ad_view *source);

#endif
