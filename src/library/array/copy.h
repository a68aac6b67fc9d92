/* The tape node of a copy between views, for code that has made the copy by other means. */
#ifndef AD_LIBRARY_ARRAY_COPY_H
#define AD_LIBRARY_ARRAY_COPY_H

#include "view/view.h"

/* Records that `source` has been copied to `destination`, whose buffer has an adjoint. For a copy
 * of constants, the source may be an all-zero struct. The sweep adds the destination's adjoint to
 * the source's and then clears it; with `keeps_adjoint` it is not cleared, as if the copied values
 * were inputs of the recording. */
ad_status ad_record_copy(const ad_view *destination, const ad_view *source, bool keeps_adjoint);

#endif
