/* ad_view_data and ad_view_free. After the first, the user can write a view's memory without our
 * knowledge. After the second, wrapped memory may be gone. So both first let the recordings take
 * what they need of that memory: saved values (saved_values.h) and fingerprints
 * (fingerprints.h). */
#include "base/lock.h"
#include "view/memory.h"
#include "view/state/external_writes.h"
#include "view/state/rewrap.h"
#include "view/state/state.h"

/* To *expose* a buffer is to give the user its address. This lock is held meanwhile, so that no
 * other thread gets the address too early. */
AD_GLOBAL_LOCK(exposure_lock);

/* Calls `tell` with each open recording's record of the buffer. */
static void notify_recordings(ad_buffer *buffer, void (*tell)(ad_tracked_buffer *tracked))
{
    pthread_mutex_lock(&buffer->lock);
    for (ad_tracked_buffer *tracked = buffer->tracked; tracked; tracked = tracked->next_open)
        tell(tracked);
    pthread_mutex_unlock(&buffer->lock);
}

/* Prepares for the user to have the buffer's address. A `stable` buffer needs nothing, since the
 * user has promised not to write it. */
static void expose(ad_buffer *buffer)
{
    pthread_mutex_lock(&exposure_lock);
    atomic_store(&buffer->exposing, true);
    if (!atomic_exchange(&buffer->exposed, true) && !buffer->whole.stable) {
        ad_tape_keep_error(ad_buffer_poison_unassigned(buffer));
        ad_buffer_copy_saved_values(buffer);
        notify_recordings(buffer, ad_external_writes_expose);
        ad_tape_keep_error(ad_value_planes_expose(buffer));
    }
    atomic_store(&buffer->exposing, false);
    pthread_mutex_unlock(&exposure_lock);
}

void *ad_view_data(ad_view *view)
{
    if (!view) {
        (void)ad_fail_null("view");
        return NULL;
    }
    if (!atomic_load(&view->buffer->exposed) || atomic_load(&view->buffer->exposing))
        expose(view->buffer);
    return ad_view_address(view);
}

static void copy_saved_values(void *buffer)
{
    ad_buffer_copy_saved_values(buffer);
}

/* Copies what tapes still need of the user's memory, which need not outlive its last view. While a
 * recording is open, the copies go on this thread's stream, after its earlier work. Otherwise any
 * thread may be the one that frees, even one with another GPU or none. */
static void leave_wrapped_memory(ad_buffer *buffer)
{
    const ad_memory *memory = ad_memory_of(buffer->space);
    pthread_mutex_lock(&buffer->lock);
    const bool is_for_ended_tapes = buffer->saved_values && !buffer->tracked;
    pthread_mutex_unlock(&buffer->lock);
    if (is_for_ended_tapes && memory->run_on_owning_device)
        memory->run_on_owning_device(buffer->data, copy_saved_values, buffer);
    else
        copy_saved_values(buffer);
    notify_recordings(buffer, ad_rewrap_abandon);
}

void ad_view_free(ad_view *view)
{
    if (!view)
        return;
    ad_buffer *buffer = view->buffer;
    if (atomic_fetch_sub(&buffer->handles, 1) == 1) {
        ad_swept_remove(buffer);
        if (!buffer->owned)
            leave_wrapped_memory(buffer);
    }
    ad_view_drop(view);
    free(view);
}
