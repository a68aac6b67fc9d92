/* ad_view_resize: a new view, and a recorded copy of the elements whose indices both views have. */
#include "base/memory.h"
#include "tape/tape.h"
#include "view/spec.h"

#include <adtape/array.h>

/* Makes a view with the order of dimensions of `prototype`. */
static ad_status new_like(const ad_view *prototype, const int64_t *extents, ad_view **view)
{
    ad_view_spec spec = prototype->spec;
    spec.stable = false;
    for (int d = 0; d < spec.rank; d++)
        spec.extents[d] = extents[d];
    /* Packing multiplies the extents, so they are checked first. */
    ad_view_spec checked = spec;
    checked.layout = AD_LAYOUT_RIGHT;
    AD_TRY(ad_spec_complete(&checked));
    ad_spec_pack(&spec);
    return ad_view_new(&spec, view);
}

static ad_status copy_corner(const ad_view *destination, const ad_view *source)
{
    ad_view to = *destination, from = *source;
    for (int d = 0; d < to.spec.rank; d++)
        to.spec.extents[d] = from.spec.extents[d] =
            AD_MIN(destination->spec.extents[d], source->spec.extents[d]);
    ad_spec_update_layout(&to.spec);
    ad_spec_update_layout(&from.spec);
    return ad_deep_copy(&to, &from);
}

ad_status ad_view_resize(ad_view *view, const int64_t *extents, size_t rank, ad_view **resized)
{
    if (resized)
        *resized = NULL;
    if (!view || !resized || (rank && !extents))
        return ad_tape_keep_error(ad_fail_null(!view ? "view" : !resized ? "resized" : "extents"));
    if (rank != (size_t)view->spec.rank)
        return ad_tape_keep_error(
            ad_fail(AD_ERROR_SHAPE,
                    "ad_view_resize: %zu extents were given for %s; give one for "
                    "each dimension",
                    rank, ad_view_to_text(view).text));
    ad_view *made = NULL;
    ad_status status = new_like(view, extents, &made);
    if (status == AD_OK)
        status = copy_corner(made, view);
    if (status == AD_OK)
        *resized = made;
    else
        ad_view_free(made);
    return ad_tape_keep_error(status);
}
