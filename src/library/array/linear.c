/* Applies a linear operation to the values and all tangents of views. See linear.h. */
#include "library/array/linear.h"

#include "base/error.h"
#include "library/array/operands.h"
#include "tape/tangent/table.h"
#include "view/layout.h"

#include <adtape/array.h>

ad_status ad_linear_apply(const char *caller, ad_linear_map map, const ad_view *destination,
                          const ad_view *source, const void *context)
{
    if (!destination->spec.tangents && !source->spec.tangents)
        return map(destination, source, context);
    AD_TRY(ad_check_tangent_counts(caller, destination, source));
    AD_TRY(ad_tangents_begin());
    ad_view to = ad_view_flat_part(destination);
    const ad_view from = ad_view_flat_part(source), values = ad_view_plane_part(destination, 0);
    if (source->spec.tangents)
        return map(&to, &from, context);
    /* The source is constant in forward mode: map its values, and zero planes 1 and up. */
    AD_TRY(map(&values, source, context));
    to.offset = ad_view_plane_part(destination, 1).offset;
    to.spec.extents[destination->spec.rank]--;
    ad_spec_update_layout(&to.spec);
    return ad_view_fill(&to, 0);
}
