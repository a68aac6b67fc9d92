#ifndef AD_LIBRARY_ARRAY_COPY_H
#define AD_LIBRARY_ARRAY_COPY_H

#include "view/view.h"

/* Records a copy that has been made, into a view with an adjoint behind it. The source may be all
 * zeros, for constants. With `keeps_adjoint`, the sweep leaves the destination the adjoint of what
 * was copied, as if that were an input. */
ad_status ad_record_copy(const ad_view *destination, const ad_view *source, bool keeps_adjoint);

#endif
