/* Makes views of what another view already has: a slice of it, its values as constants, or its
 * adjoint. */
#include "base/error.h"
#include "view/layout.h"

#include <inttypes.h>

ad_view ad_view_adjoint_part(const ad_view *view)
{
    ad_view part = *view;
    part.spec.adjoint = false;
    part.buffer = view->buffer->adjoint;
    return part;
}

ad_status ad_view_materialise_adjoint(const ad_view *view)
{
    ad_buffer *adjoint = view->buffer->adjoint;
    ad_status status = AD_OK;
    pthread_mutex_lock(&adjoint->lock);
    if (adjoint->unwritten && adjoint->owned) {
        const ad_memory *memory = ad_memory_of(adjoint->space);
        status = memory->zero(adjoint->data, adjoint->bytes);
        if (status == AD_OK)
            status = memory->fence();
        adjoint->unwritten = status != AD_OK;
    }
    pthread_mutex_unlock(&adjoint->lock);
    return status;
}

ad_status ad_view_adjoint(ad_view *view, ad_view **adjoint)
{
    if (adjoint)
        *adjoint = NULL;
    if (!view || !adjoint)
        return ad_fail_null(view ? "adjoint" : "view");
    if (!view->spec.adjoint)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the view has no adjoint; set `adjoint` in the spec that makes it");
    AD_TRY(ad_view_materialise_adjoint(view));
    const ad_view part = ad_view_adjoint_part(view);
    return ad_view_new_handle(&part, adjoint);
}

ad_status ad_view_passive(ad_view *view, ad_view **passive)
{
    if (passive)
        *passive = NULL;
    if (!view || !passive)
        return ad_fail_null(view ? "passive" : "view");
    if (view->spec.tangents)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "ad_view_passive: the view is %s; take its values with ad_view_plane first",
                       ad_view_to_text(view).text);
    ad_view values = *view;
    values.spec.adjoint = false;
    return ad_view_new_handle(&values, passive);
}

/* Applies a slice to dimension d of the whole, adding what it keeps to the part. */
static ad_status apply_slice(const ad_view_spec *whole, int d, ad_slice slice, ad_view *part)
{
    const int64_t extent = whole->extents[d], stride = whole->strides[d];
    if (slice.step == 0 && slice.end == INT64_MIN) {
        if (slice.begin < 0 || slice.begin >= extent)
            return ad_fail(AD_ERROR_ARGUMENT,
                           "index %" PRId64 " is out of range: dimension %d has extent %" PRId64,
                           slice.begin, d, extent);
        part->offset += slice.begin * stride;
        return AD_OK;
    }
    if (slice.step < 1)
        return ad_fail(AD_ERROR_ARGUMENT, "slice %d has step %" PRId64 "; make it 1 or more", d,
                       slice.step);
    const int64_t end = slice.end == INT64_MAX ? extent : slice.end;
    if (slice.begin < 0 || slice.begin > end || end > extent)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the slice from %" PRId64 " to %" PRId64 " is out of range: dimension %d "
                       "needs 0 <= begin <= end <= %" PRId64 ", its extent",
                       slice.begin, end, d, extent);
    const int64_t kept = end == slice.begin ? 0 : (end - slice.begin - 1) / slice.step + 1;
    part->offset += slice.begin * stride;
    part->spec.extents[part->spec.rank] = kept;
    /* A step that is never taken may be of any size. */
    part->spec.strides[part->spec.rank] = kept > 1 ? stride * slice.step : stride;
    part->spec.rank++;
    return AD_OK;
}

ad_status ad_subview(ad_view *view, const ad_slice *slices, size_t count, ad_view **part)
{
    if (part)
        *part = NULL;
    if (!view || !part)
        return ad_fail_null(view ? "part" : "view");
    if (!slices && count > 0)
        return ad_fail_null("slices");
    const ad_view_spec *whole = &view->spec;
    if (count != (size_t)whole->rank)
        return ad_fail(AD_ERROR_SHAPE,
                       "%zu slices were given for a view of rank %d; give one for each dimension, "
                       "with AD_ALL to keep it whole",
                       count, whole->rank);
    ad_view made = *view;
    made.spec.rank = 0;
    for (size_t d = 0; d < count; d++)
        AD_TRY(apply_slice(whole, (int)d, slices[d], &made));
    for (int d = made.spec.rank; d < whole->rank; d++)
        made.spec.extents[d] = made.spec.strides[d] = 0;
    /* An empty part may begin past the end of the buffer. */
    if (ad_view_size(&made) == 0)
        made.offset = view->offset;
    ad_spec_update_layout(&made.spec);
    return ad_view_new_handle(&made, part);
}
