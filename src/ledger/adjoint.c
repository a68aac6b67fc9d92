/* Adjoints during a sweep. One that is known to be zero is neither written nor read. */
#include "ledger/copy.h"
#include "ledger/ledger.h"

static bool is_whole(const ad_view *view)
{
    const ad_view whole = ad_buffer_view(view->buffer);
    return ad_view_size(view) == ad_view_size(&whole) && !ad_view_overlaps_itself(view);
}

bool ad_adjoint_is_zero(const ad_view *view)
{
    return !view->buffer->adjoint || view->buffer->adjoint->unwritten;
}

ad_status ad_adjoint_open(const ad_view *view, ad_view *adjoint)
{
    *adjoint = ad_view_adjoint_part(view);
    if (!adjoint->buffer->unwritten)
        return AD_OK;
    adjoint->buffer->unwritten = false;
    const ad_view whole = ad_buffer_view(adjoint->buffer);
    return ad_zero_values(&whole);
}

ad_status ad_adjoint_open_fresh(const ad_view *view, ad_view *adjoint, bool *fresh)
{
    if ((*fresh = ad_adjoint_is_zero(view) && is_whole(view)))
        view->buffer->adjoint->unwritten = false;
    return ad_adjoint_open(view, adjoint);
}

ad_status ad_adjoint_clear(const ad_view *view)
{
    if (ad_adjoint_is_zero(view))
        return AD_OK;
    const ad_view adjoint = ad_view_adjoint_part(view);
    adjoint.buffer->unwritten = is_whole(view);
    return adjoint.buffer->unwritten ? AD_OK : ad_zero_values(&adjoint);
}
