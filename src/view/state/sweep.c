/* What a sweep does with the adjoints of views, before and after it visits the nodes.
 *
 * Before, it *claims* the adjoint of each tracked buffer (track.h): it takes exclusive use of it,
 * and flags it as zero (adjoint.h). After, it writes real zeros to those that no pullback reached,
 * if the user can see them, and releases the claims. The tape of a checkpointed step is swept in
 * the middle of its parent's sweep, so it goes on with the adjoints that the parent has claimed. */
#include "view/state/external_writes.h"
#include "view/state/rewrap.h"
#include "view/state/state.h"

/* Claims a tracked buffer's adjoint. After a failure, this sweep has no claim on it. */
static ad_status claim(const ad_tracked_buffer *tracked)
{
    ad_buffer *adjoint = tracked->whole.buffer->adjoint;
    if (!adjoint->owned && !ad_buffer_is_visible(tracked->whole.buffer))
        return ad_fail(AD_ERROR_STATE,
                       "a view that wraps your adjoint, %s, was freed before the sweep; keep it "
                       "until afterwards",
                       ad_view_to_text(&tracked->whole).text);
    if (atomic_exchange(&adjoint->claimed, true))
        return ad_fail(AD_ERROR_STATE,
                       "another sweep is writing the adjoint of a view, %s; give each thread its "
                       "own, or share the values through ad_view_passive",
                       ad_view_to_text(&tracked->whole).text);
    const ad_view all = ad_buffer_view(adjoint);
    const ad_status status = ad_view_will_write(&all);
    adjoint->unwritten = status == AD_OK;
    atomic_store(&adjoint->claimed, status == AD_OK);
    return status;
}

/* Releases the claims on the list's buffers before `end`, and returns the sweep's status. Even
 * after a failure, an adjoint that the user can see must not stay flagged as zero. */
static ad_status release_claims(ad_view_state *state, const ad_tracked_buffer *end,
                                ad_status status)
{
    bool on_gpu = false;
    for (const ad_tracked_buffer *tracked = state->tracked; tracked != end;
         tracked = tracked->next) {
        ad_buffer *adjoint = tracked->whole.buffer->adjoint;
        if (tracked->claimed_by_parent)
            continue;
        ad_adjoint_drop_unrounded(adjoint);
        /* If the user cannot see the adjoint, ad_view_materialise_adjoint zeroes it on demand. */
        if (atomic_load(&adjoint->exposed) || atomic_load(&adjoint->handles)) {
            const ad_status opened = ad_adjoint_open(&tracked->whole, &(ad_view){0});
            status = status == AD_OK ? opened : status;
        }
        if (!state->has_parent)
            ad_swept_add(&state->swept, tracked->whole.buffer);
        atomic_store(&adjoint->claimed, false);
        on_gpu |= tracked->whole.spec.space == AD_CUDA;
    }
    return status == AD_OK && on_gpu && !state->has_parent ? ad_fence() : status;
}

static ad_status zero_stale_adjoints(ad_view_state *state)
{
    for (const ad_tracked_buffer *tracked = state->tracked; tracked; tracked = tracked->next)
        AD_TRY(ad_swept_zero_stale_peers(tracked->whole.buffer));
    return ad_swept_zero_stale(&state->swept);
}

ad_status ad_view_state_begin_sweep(ad_view_hooks *view_hooks, uint64_t end)
{
    ad_view_state *state = (ad_view_state *)view_hooks;
    if (*state->passive_destination.text)
        return ad_fail(AD_ERROR_STATE,
                       "the recording put active values into a view without an adjoint, %s, so it "
                       "serves forward mode alone; give the view one",
                       state->passive_destination.text);
    for (const ad_tracked_buffer *tracked = state->tracked; tracked; tracked = tracked->next)
        AD_TRY(ad_external_writes_check_sweep(tracked, end));
    for (ad_tracked_buffer *tracked = state->tracked; tracked; tracked = tracked->next) {
        tracked->claimed_by_parent =
            state->has_parent && atomic_load(&tracked->whole.buffer->adjoint->claimed);
        const ad_status status = tracked->claimed_by_parent ? AD_OK : claim(tracked);
        if (status != AD_OK)
            return release_claims(state, tracked, status);
    }
    const ad_status status = state->has_parent ? AD_OK : zero_stale_adjoints(state);
    if (status != AD_OK)
        return release_claims(state, NULL, status);
    state->paused = ad_tape_switch(NULL);
    return AD_OK;
}

ad_status ad_view_state_end_sweep(ad_view_hooks *view_hooks, ad_status status)
{
    ad_view_state *state = (ad_view_state *)view_hooks;
    status = release_claims(state, NULL, status == AD_OK ? ad_rewrap_deliver(state) : status);
    ad_tape_switch(state->paused);
    return status;
}
