/* Lazy zeroing of adjoints, and the choice of when a float32 adjoint gets a copy in doubles. See
 * adjoint.h, and `unrounded` in view/view.h. */
#include "view/state/adjoint.h"

#include "base/macros.h"
#include "view/state/copy.h"

/* How often a sweep may add to a float32 adjoint before it gets a copy in doubles. Each rounding to
 * a float errs by up to 6e-8, so this many stay within 1e-6. Clearing all of an adjoint restarts
 * the count, so one that is cleared at every time step never pays for the copy. */
enum {
    FLOAT_ROUNDINGS = 16
};

void ad_adjoint_drop_unrounded(ad_buffer *adjoint)
{
    ad_view_drop(&(ad_view){.buffer = adjoint->unrounded});
    adjoint->unrounded = NULL;
    adjoint->openings = 0;
}

/* Counts one more use of a float32 adjoint, and makes its copy in doubles when that is due. */
static ad_status count_opening(ad_buffer *adjoint)
{
    if (adjoint->whole.type != AD_FLOAT32 || adjoint->unrounded)
        return AD_OK;
    adjoint->openings++;
    if (adjoint->openings < FLOAT_ROUNDINGS)
        return AD_OK;
    ad_view prototype = ad_buffer_view(adjoint), copy;
    prototype.spec.type = AD_FLOAT64;
    AD_TRY(ad_view_temporary_same_strides(&prototype, &copy));
    adjoint->unrounded = copy.buffer;
    return ad_memory_of(adjoint->space)->zero(copy.buffer->data, copy.buffer->bytes);
}

/* Whether the view has every element of its buffer, each once. */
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
        return count_opening(adjoint->buffer);
    ad_adjoint_drop_unrounded(adjoint->buffer);
    adjoint->buffer->unwritten = false;
    const ad_view whole = ad_buffer_view(adjoint->buffer);
    return ad_zero_values(&whole);
}

ad_status ad_adjoint_open_fresh(const ad_view *view, ad_view *adjoint, bool *fresh)
{
    *fresh = ad_adjoint_is_zero(view) && is_whole(view);
    if (*fresh) {
        ad_adjoint_drop_unrounded(view->buffer->adjoint);
        view->buffer->adjoint->unwritten = false;
    }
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
