/* Finding separate wraps of the same memory. See aliases.h. */
#include "view/state/aliases.h"

#include "view/state/rewrap.h"

/* Whether the values or the adjoint of one buffer overlap those of another. Only memory whose
 * address the user has can have been wrapped twice. */
static bool share_memory(ad_buffer *a, ad_buffer *b)
{
    for (ad_buffer *x = a; x; x = x->adjoint)
        for (ad_buffer *y = b; y; y = y->adjoint) {
            const ad_view first = ad_buffer_view(x), second = ad_buffer_view(y);
            if (x != y && atomic_load(&x->exposed) && atomic_load(&y->exposed) &&
                ad_views_overlap(&first, &second))
                return true;
        }
    return false;
}

/* Whether an overlap of a tracked buffer with the view is a real alias, and not the reuse of an
 * address that the user has freed. The views that a checkpointed step is lent have no handles, but
 * the recording keeps their memory alive. */
static bool is_rival(const ad_buffer *buffer, const ad_view *view)
{
    return ad_buffer_is_visible(buffer) || (buffer->owned && view->spec.adjoint);
}

ad_status ad_refuse_aliases(const ad_view_state *state, const ad_view *view)
{
    const ad_buffer *adjoint = view->buffer->adjoint;
    if (!state ||
        !(atomic_load(&view->buffer->exposed) || (adjoint && atomic_load(&adjoint->exposed))))
        return AD_OK;
    for (const ad_tracked_buffer *tracked = state->tracked; tracked; tracked = tracked->next)
        if (is_rival(tracked->whole.buffer, view) &&
            share_memory(view->buffer, tracked->whole.buffer))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "two views of one recording overlap, but were wrapped separately, so "
                           "derivatives cannot pass between them; wrap the memory once, and take "
                           "parts of it with ad_subview");
    return AD_OK;
}

ad_status ad_refuse_parent_aliases(const ad_tape *tape, const ad_view *view, bool *reuses_memory)
{
    if (!tape->parent || view->buffer->owned || !view->spec.adjoint || ad_view_is_tracked(view))
        return AD_OK;
    for (tape = tape->parent; tape; tape = tape->parent) {
        AD_TRY(ad_refuse_aliases(ad_view_state_of(tape), view));
        *reuses_memory |= tape->view_hooks && ad_rewrap_reuses_memory(ad_view_state_of(tape), view);
    }
    return AD_OK;
}
