/* An operation that is linear acts on tangents as it does on values. */
#ifndef AD_LIBRARY_ARRAY_LINEAR_H
#define AD_LIBRARY_ARRAY_LINEAR_H

#include "view/view.h"

/* Overwrites the destination. It gets views without tangents, which may have one more
 * dimension at the end. */
typedef ad_status (*ad_linear_map)(const ad_view *destination, const ad_view *source,
                                   const void *context);

ad_status ad_linear_apply(const char *caller, ad_linear_map map, const ad_view *destination,
                          const ad_view *source, const void *context);

#endif
