/* Checks of the operands of array operations, and copies of those that overlap a destination. */
#include "library/array/operands.h"

#include "library/array/walk.h"
#include "view/layout.h"
#include "view/state/track.h"

ad_status ad_check_view(const char *caller, const ad_view *view)
{
    return view ? AD_OK : ad_fail(AD_ERROR_ARGUMENT, "%s: the views must not be NULL", caller);
}

ad_status ad_check_axis(const char *caller, const ad_view *view, int axis)
{
    AD_TRY(ad_check_view(caller, view));
    if (axis < 0 || axis >= view->spec.rank)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%s: %s has no axis %d; count from 0, and stay below its rank, %d", caller,
                       ad_view_to_text(view).text, axis, view->spec.rank);
    return AD_OK;
}

ad_status ad_check_destination(const char *caller, const ad_view *view)
{
    AD_TRY(ad_check_view(caller, view));
    if (ad_view_overlaps_itself(view))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%s: the destination overlaps itself; give each of its elements memory of "
                       "its own",
                       caller);
    return AD_OK;
}

static ad_status mismatch(const char *caller, const ad_view *a, const ad_view *b,
                          const char *remedy)
{
    return ad_fail(AD_ERROR_SHAPE, "%.100s: %s does not go with %s; %s", caller,
                   ad_view_to_text(a).text, ad_view_to_text(b).text, remedy);
}

ad_status ad_check_same_space(const char *caller, const ad_view *a, const ad_view *b)
{
    AD_TRY(ad_check_view(caller, a));
    AD_TRY(ad_check_view(caller, b));
    if (a->spec.space != b->spec.space)
        return mismatch(caller, a, b, "copy one to a mirror in the other's space");
    return AD_OK;
}

static bool have_same_extents(const ad_view_spec *a, const ad_view_spec *b, int except)
{
    for (int d = 0; d < a->rank; d++)
        if (d != except && a->extents[d] != b->extents[d])
            return false;
    return a->rank == b->rank;
}

ad_status ad_check_alike(const char *caller, const ad_view *a, const ad_view *b, int axis)
{
    AD_TRY(ad_check_same_space(caller, a, b));
    if (!have_same_extents(&a->spec, &b->spec, axis))
        return mismatch(caller, a, b,
                        axis == AD_NO_AXIS ? "their extents must be equal"
                                           : "their extents must be equal, except along the axis");
    return AD_OK;
}

ad_status ad_check_tangent_counts(const char *caller, const ad_view *destination,
                                  const ad_view *source)
{
    if (source->spec.tangents && source->spec.tangents != destination->spec.tangents)
        return mismatch(caller, destination, source,
                        "give the destination as many tangents, or take ad_view_plane 0");
    return AD_OK;
}

ad_status ad_check_reduction(const char *caller, const ad_view *destination, const ad_view *x,
                             int axis)
{
    AD_TRY(ad_check_destination(caller, destination));
    AD_TRY(ad_check_axis(caller, x, axis));
    AD_TRY(ad_check_same_space(caller, destination, x));
    const ad_view slice = ad_view_first_slice(x, axis);
    if (!have_same_extents(&destination->spec, &slice.spec, AD_NO_AXIS))
        return mismatch(caller, destination, x,
                        "give the destination the source's extents without the axis");
    return AD_OK;
}

ad_status ad_view_scratch(const ad_view_spec *spec, ad_view *scratch)
{
    ad_view_spec packed = *spec;
    packed.stable = false;
    ad_spec_pack(&packed);
    ad_view *made;
    AD_TRY(ad_view_new(&packed, &made));
    *scratch = ad_view_hold(made);
    ad_view_free(made);
    return AD_OK;
}

ad_status ad_view_unaliased(const ad_view *source, const ad_view *destination, ad_view *unaliased)
{
    if (!ad_views_overlap(source, destination)) {
        *unaliased = ad_view_hold(source);
        return AD_OK;
    }
    AD_TRY(source->spec.adjoint && ad_recording_is_open()
               ? ad_view_scratch(&source->spec, unaliased)
               : ad_view_temporary_like(source, source->spec.space, unaliased));
    ad_view borrowed = *source;
    return ad_deep_copy(unaliased, &borrowed);
}
