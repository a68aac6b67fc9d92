/* The foreign work of a recording (foreign.h): its lifetime, the tainted memory, and the check at
 * each use of a view. */
#include "view/state/foreign.h"

#include "view/adopt.h"
#include "view/state/state.h"

ad_foreign_work *ad_foreign_work_current(void)
{
    return ad_view_state_current() ? ad_view_state_current()->foreign : NULL;
}

ad_status ad_foreign_work_open(ad_foreign_work **work)
{
    AD_TRY(ad_view_state_ensure(ad_tape_current()));
    ad_view_state *state = ad_view_state_current();
    if (!state->foreign)
        state->foreign = calloc(1, sizeof *state->foreign);
    *work = state->foreign;
    return *work ? AD_OK : ad_fail_memory();
}

void ad_open_copy_drop(ad_open_copy *copy)
{
    ad_view_drop(&copy->destination);
    ad_view_drop(&copy->source);
    ad_view_drop(&copy->saved);
    *copy = (ad_open_copy){0};
}

void ad_foreign_work_free(ad_foreign_work *work)
{
    if (!work)
        return;
    ad_open_copy_drop(&work->copy);
    ad_foreign_kernels_drop(work);
    free(work->tainted.items);
    free(work->candidates.items);
    free(work->suspicions.items);
    free(work);
}

ad_view ad_foreign_find(const void *address)
{
    const ad_view adopted = ad_adoption_find(address);
    if (adopted.buffer)
        return adopted;
    for (const ad_tape *tape = ad_tape_current(); tape; tape = tape->parent)
        for (const ad_tracked_buffer *tracked = tape->view_hooks ? ad_view_state_of(tape)->tracked
                                                                 : NULL;
             tracked; tracked = tracked->next) {
            const ad_buffer *buffer = tracked->whole.buffer;
            if ((uintptr_t)address - (uintptr_t)buffer->data < buffer->bytes &&
                ad_buffer_is_visible(buffer) && ad_view_is_dense(&tracked->whole))
                return ad_view_hold(&tracked->whole);
        }
    return (ad_view){0};
}

bool ad_foreign_is_recording(void)
{
    return ad_recording_is_open();
}

size_t ad_foreign_active_bytes(const void *address)
{
    if (!ad_tape_current() || (ad_tape_current()->symbolic && !ad_tape_current()->outer))
        return 0;
    AD_SCOPED_VIEW whole = ad_foreign_find(address);
    return whole.buffer && whole.buffer->adjoint ? whole.buffer->bytes : 0;
}

const ad_tainted_range *ad_foreign_find_taint(const void *begin, size_t bytes)
{
    const ad_foreign_work *work = ad_foreign_work_current();
    for (size_t k = 0; work && k < work->tainted.count; k++) {
        const ad_tainted_range *range = &work->tainted.items[k];
        if (range->begin < (uintptr_t)begin + bytes && (uintptr_t)begin < range->end)
            return range;
    }
    return NULL;
}

void ad_foreign_allocated(const void *begin, size_t bytes)
{
    ad_foreign_work *work = ad_foreign_work_current();
    for (size_t k = work ? work->tainted.count : 0; k-- > 0;) {
        ad_tainted_range *range = &work->tainted.items[k];
        if (range->begin >= (uintptr_t)begin && range->end <= (uintptr_t)begin + bytes)
            *range = work->tainted.items[--work->tainted.count];
    }
}

ad_status ad_foreign_taint(const void *begin, size_t bytes, const ad_buffer *origin)
{
    ad_foreign_work *work;
    AD_TRY(ad_foreign_work_open(&work));
    ad_foreign_allocated(begin, bytes);
    const ad_tainted_range range = {
        .begin = (uintptr_t)begin, .end = (uintptr_t)begin + bytes, .origin = origin};
    return ad_vector_push(&work->tainted, range) ? AD_OK : ad_fail_memory();
}

/* Foreign work can reach only memory whose address the user has, so any other buffer passes. */
static ad_status check_use(ad_foreign_work *work, const ad_buffer *buffer)
{
    ad_foreign_kernels_judge(work);
    if (!atomic_load(&buffer->exposed))
        return AD_OK;
    if (work->lost)
        return ad_fail(AD_ERROR_STATE,
                       "the plain kernel \"%s\" held a differentiated view during the recording, "
                       "which cannot see into it; launch it through adtape, or if it only reads "
                       "constants or makes output, give it a passive view or a copy",
                       work->culprit.text);
    if (ad_foreign_find_taint(buffer->data, buffer->bytes))
        return ad_fail(AD_ERROR_STATE,
                       "a view, %s, got active values through a plain copy that the recording "
                       "cannot follow; wrap both sides, and use adtape's own deep_copy",
                       ad_view_to_text(&(ad_view){.spec = buffer->whole}).text);
    return AD_OK;
}

ad_status ad_foreign_use(ad_foreign_work *work, const ad_view *view)
{
    if (work && work->copying)
        return AD_OK;
    if (work)
        AD_TRY(check_use(work, view->buffer));
    if (view->buffer->adoption)
        ad_adoption_accept_holders(view->buffer);
    return AD_OK;
}
