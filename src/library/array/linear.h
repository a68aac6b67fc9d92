/* Forward mode for linear operations on views. A linear operation acts on tangents as it does on
 * values, so one call handles both if the planes (the values and each tangent) are taken as one
 * more dimension. */
#ifndef AD_LIBRARY_ARRAY_LINEAR_H
#define AD_LIBRARY_ARRAY_LINEAR_H

#include "view/view.h"

/* A linear operation that overwrites the destination. Its views have no tangents, but may have one
 * more dimension at the end than the user's. */
typedef ad_status (*ad_linear_map)(const ad_view *destination, const ad_view *source,
                                   const void *context);

/* Applies `map` to the source's values and tangents. If only the destination has tangents, they are
 * set to 0. `caller` begins each error message. */
ad_status ad_linear_apply(const char *caller, ad_linear_map map, const ad_view *destination,
                          const ad_view *source, const void *context);

#endif
