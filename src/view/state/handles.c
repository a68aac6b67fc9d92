/* The two calls on views that end what we can know of their memory. */
#include "base/lock.h"
#include "view/memory.h"
#include "view/state/external_writes.h"
#include "view/state/rewrap.h"
#include "view/state/state.h"

/* A thread that asks for an address waits here while another is preparing for the same. */
AD_GLOBAL_LOCK(exposure_lock);

static void notify_recordings(ad_buffer *buffer, void (*tell)(ad_tracked_buffer *tracked))
{
    pthread_mutex_lock(&buffer->lock);
    for (ad_tracked_buffer *tracked = buffer->tracked; tracked; tracked = tracked->next_open)
        tell(tracked);
    pthread_mutex_unlock(&buffer->lock);
}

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

/* The user's memory need not outlive the last view of it. An open recording keeps to the thread's
 * stream, on which its earlier work is queued. Otherwise any thread may be the one that frees. */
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
