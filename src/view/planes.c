/* Gives the planes of a view with tangents (its values, and each tangent) as ordinary views: one
 * plane alone, or all of them with a dimension that counts them. */
#include "base/error.h"
#include "view/layout.h"

ad_view ad_view_plane_part(const ad_view *view, int plane)
{
    ad_view part = *view;
    part.offset += ad_view_size(view) ? plane * view->spec.tangent_stride : 0;
    part.spec.tangents = 0;
    part.spec.tangent_layout = AD_TANGENTS_IN_PLANES;
    part.spec.tangent_stride = 0;
    return part;
}

ad_view ad_view_flat_part(const ad_view *view)
{
    ad_view flat = {
        .spec = ad_spec_flat(&view->spec), .buffer = view->buffer, .offset = view->offset};
    if (view->spec.tangents)
        ad_spec_update_layout(&flat.spec);
    return flat;
}

ad_status ad_view_plane(ad_view *view, int plane, ad_view **part)
{
    if (part)
        *part = NULL;
    if (!view || !part)
        return ad_fail_null(view ? "part" : "view");
    if (plane < 0 || plane > view->spec.tangents)
        return ad_fail(AD_ERROR_ARGUMENT, "a view, %s, has no plane %d; count from 0 to %d",
                       ad_view_to_text(view).text, plane, view->spec.tangents);
    const ad_view made = ad_view_plane_part(view, plane);
    return ad_view_new_handle(&made, part);
}

ad_status ad_view_flat(ad_view *view, ad_view **flat)
{
    if (flat)
        *flat = NULL;
    if (!view || !flat)
        return ad_fail_null(view ? "flat" : "view");
    const ad_view made = ad_view_flat_part(view);
    return ad_view_new_handle(&made, flat);
}
