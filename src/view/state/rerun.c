/* The bookkeeping of reruns, which record a function that has just run unrecorded. See rerun.h. */
#include "view/state/rerun.h"

#include "view/state/external_writes.h"

ad_status ad_track_begin_rerun(void)
{
    AD_TRY(ad_view_state_ensure(ad_tape_current()));
    ad_view_state *state = ad_view_state_current();
    while (!state->open_reruns && state->rerun_written) {
        state->rerun_written->rerun_written = false;
        state->rerun_written = state->rerun_written->next_rerun_written;
    }
    state->open_reruns++;
    return AD_OK;
}

bool ad_track_is_in_rerun(void)
{
    return ad_view_state_current() && ad_view_state_current()->open_reruns;
}

ad_status ad_track_list_rerun_writes(ad_view **views, size_t *count)
{
    AD_VECTOR(ad_view) list = {0};
    for (const ad_tracked_buffer *tracked = ad_view_state_current()->rerun_written; tracked;
         tracked = tracked->next_rerun_written)
        if (!ad_vector_push(&list, tracked->whole)) {
            free(list.items);
            return ad_fail_memory();
        }
    *views = list.items;
    *count = list.count;
    return AD_OK;
}

ad_status ad_track_end_rerun(void)
{
    ad_view_state *state = ad_view_state_current();
    state->open_reruns--;
    if (state->open_reruns || !state->awaiting_rewrite)
        return AD_OK;
    const ad_tracked_buffer *tracked = state->tracked;
    while (!tracked->awaits_rewrite)
        tracked = tracked->next;
    return ad_refuse_external_write(&tracked->whole);
}
