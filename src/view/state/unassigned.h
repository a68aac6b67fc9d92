/* Buffers that hold leftovers. */
#ifndef AD_VIEW_STATE_UNASSIGNED_H
#define AD_VIEW_STATE_UNASSIGNED_H

#include "view/view.h"

/* Declares that a floating buffer holds leftovers. It is filled with NaN before its first access,
 * unless that assigns all of it, and otherwise by the second call, which ends the wait. */
void ad_buffer_mark_unassigned(ad_buffer *buffer);
ad_status ad_buffer_poison_unassigned(ad_buffer *buffer);

#endif
