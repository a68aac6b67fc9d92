/* The calls by which operations report their views to the recording. track.h explains the scheme;
 * each call here passes the report on to the parts of the view state that it concerns. */
#include "tape/worker_tags.h"
#include "view/state/aliases.h"
#include "view/state/external_writes.h"
#include "view/state/foreign.h"
#include "view/state/rewrap.h"
#include "view/state/state.h"

#include <adtape/loop.h>

static _Thread_local ad_access_observer *current_observer;

ad_access_observer *ad_access_observer_set(ad_access_observer *observer)
{
    ad_access_observer *const previous = current_observer;
    current_observer = observer;
    return previous;
}

/* Sets the flag, and keeps the view state's count of such flags right. */
static void set_awaits_rewrite(ad_tracked_buffer *tracked, bool awaits_rewrite)
{
    ad_view_state_current()->awaiting_rewrite +=
        (size_t)awaits_rewrite - (size_t)tracked->awaits_rewrite;
    tracked->awaits_rewrite = awaits_rewrite;
}

ad_status ad_refuse_view_tangents(const ad_view *view, const char *what)
{
    if (!view->spec.tangents)
        return AD_OK;
    return ad_fail(AD_ERROR_UNSUPPORTED,
                   "%.100s has no rule for forward mode, but was given a view, %s; pass its parts "
                   "from ad_view_plane or ad_view_flat",
                   what, ad_view_to_text(view).text);
}

/* Does the work of ad_track_use. `used` is false if the view is only named by ad_input_view. */
static ad_status register_view(const ad_view *view, bool used)
{
    AD_TRY(ad_refuse_view_tangents(view, "this operation"));
    if (current_observer)
        AD_TRY(current_observer->on_use(current_observer, view));
    ad_tape *tape = ad_tape_current();
    if (!tape)
        return AD_OK;
    AD_TRY(ad_record_check());
    if (tape->symbolic || tape->preaccumulation)
        return ad_fail(AD_ERROR_STATE, "%s; call it before or after",
                       tape->symbolic ? "a loop's body cannot hold an operation on whole views"
                                      : "a preaccumulation cannot hold an operation on views");
    /* Freeing the tape will give the GPU's pool of memory back. A checkpointed step's tape must not
     * do that: it is freed at each new recording of its parent, which needs the pool again. */
    if (view->spec.space == AD_CUDA && !tape->parent)
        tape->trim_pool = ad_cuda_memory.trim;
    if (ad_view_state_current())
        AD_TRY(ad_detached_use(&ad_view_state_current()->detached, view));
    AD_TRY(ad_foreign_use(ad_foreign_work_current(), view));
    ad_tracked_buffer *tracked = ad_tracked_buffer_of(view);
    /* A count that differs means that the library wrote the buffer outside this recording. */
    if (tracked && tracked->writes != atomic_load(&view->buffer->writes)) {
        if (!ad_view_state_current()->open_reruns)
            return ad_refuse_external_write(view);
        set_awaits_rewrite(tracked, true);
        ad_external_writes_accept(tracked, &tracked->whole);
    }
    if (!tracked) {
        AD_TRY(ad_refuse_aliases(ad_view_state_current(), view));
        if (!view->buffer->adjoint) {
            /* The buffer may itself be an adjoint, which a later sweep must not zero as stale. */
            atomic_store_explicit(&view->buffer->used_as_data, true, memory_order_relaxed);
            return AD_OK;
        }
        AD_TRY(ad_view_state_add(tape, view));
        tracked = ad_view_state_current()->tracked;
    }
    tracked->used |= used;
    return AD_OK;
}

ad_status ad_track_use(const ad_view *view)
{
    return register_view(view, true);
}

bool ad_track_needs_parts(const ad_view *view)
{
    const ad_buffer *buffer = view->buffer;
    if (buffer->has_tangents && ad_recording_is_open() && !buffer->whole.stable)
        return true;
    if (buffer->unassigned || !buffer->adjoint)
        return buffer->unassigned != 0;
    if (atomic_load(&buffer->worker_tag))
        return true;
    if (!ad_recording_is_open())
        return !pthread_equal(atomic_load(&buffer->thread), pthread_self());
    return ad_buffer_needs_fingerprints(buffer) ||
           (atomic_load(&buffer->exposed) && ad_tracked_buffer_of(view)->reuses_memory);
}

bool ad_track_checks_fingerprints(const ad_view *view)
{
    const ad_tracked_buffer *tracked = view->spec.adjoint ? ad_tracked_buffer_of(view) : NULL;
    return tracked && ad_fingerprints_exist(&tracked->fingerprints);
}

ad_status ad_track_access(const ad_view *part, int access, int threads)
{
    ad_buffer *buffer = part->buffer;
    const bool replaces = access == AD_OVERWRITES && ad_view_fills_buffer(part);
    if (!replaces)
        AD_TRY(ad_buffer_poison_unassigned(buffer));
    if (buffer->has_tangents)
        AD_TRY(ad_value_planes_access(part, access));
    if (!buffer->adjoint || (access == AD_READS && !part->spec.adjoint))
        return AD_OK;
    const uint32_t tag = atomic_load(&buffer->worker_tag);
    if (!ad_recording_is_open()) {
        /* This may be a worker that reads another thread's active view: see tape/worker_tags.h. */
        if (access & AD_READS) {
            ad_worker_inherit(tag);
            ad_worker_serve(atomic_load(&buffer->thread));
        }
        return AD_OK;
    }
    ad_tracked_buffer *tracked = ad_tracked_buffer_of(part);
    if (access & AD_READS)
        AD_TRY(ad_worker_refuse(tag, "what a view holds"));
    if (tag && replaces)
        atomic_store(&buffer->worker_tag, 0);
    /* On the first access to memory that a freed view had, decide whether its derivatives go on. */
    if (tracked->reuses_memory) {
        tracked->reuses_memory = false;
        AD_TRY(replaces ? AD_OK : ad_rewrap_record_links(ad_view_state_current(), tracked));
        ad_rewrap_supersede(ad_view_state_current(), &tracked->whole);
    }
    if (access & AD_OVERWRITES)
        AD_TRY(ad_rewrap_will_write(tracked, access & AD_READS));
    return ad_external_writes_check(tracked, part, access, threads);
}

ad_status ad_track_use_and_access(const ad_view *view, int access)
{
    AD_TRY(ad_track_use(view));
    return ad_track_access(view, access, 0);
}

void ad_track_scalar_results(void)
{
    if (ad_recording_is_open())
        ad_tape_current()->holds_view_values = true;
}

bool ad_track_can_write_inputs(const ad_view *view)
{
    const ad_tape *tape = ad_tape_current();
    if (!tape || tape->captures || tape->parent || tape->preaccumulation || current_observer)
        return false;
    return !ad_track_is_in_rerun() && !ad_tracked_buffer_of(view) && ad_record_check() == AD_OK &&
           ad_refuse_aliases(ad_view_state_current(), view) == AD_OK;
}

void ad_track_write_inputs(const ad_view *view)
{
    if (ad_view_state_current() && atomic_load(&view->buffer->exposed))
        ad_rewrap_supersede(ad_view_state_current(), view);
}

void ad_track_wrote(const ad_view *view)
{
    ad_tracked_buffer *tracked = ad_tracked_buffer_of(view);
    ad_external_writes_accept(tracked, view);
    if (view->buffer->has_tangents)
        ad_tape_keep_error(ad_value_planes_wrote(view));
    if (!tracked)
        return;
    tracked->written = true;
    tracked->writes = atomic_load(&view->buffer->writes);
    set_awaits_rewrite(tracked, false);
    ad_view_state *state = ad_view_state_current();
    if (state->open_reruns && !tracked->rerun_written) {
        tracked->rerun_written = true;
        tracked->next_rerun_written = state->rerun_written;
        state->rerun_written = tracked;
    }
}

ad_status ad_track_check_active_store(const ad_view *destination, const char *what)
{
    if (!ad_recording_is_open() || destination->spec.adjoint)
        return AD_OK;
    if (ad_tape_current()->tangent_table) {
        AD_TRY(ad_view_state_ensure(ad_tape_current()));
        ad_view_state_current()->passive_destination = ad_view_to_text(destination);
        return AD_OK;
    }
    return ad_fail(AD_ERROR_ARGUMENT,
                   "%s puts active values into a view without an adjoint, %s; give it one, or "
                   "drop the derivatives with ad_view_passive or ad_stop_gradient",
                   what, ad_view_to_text(destination).text);
}

ad_status ad_track_detached_result(const ad_view *result, const ad_view *arguments, size_t count,
                                   bool has_gradient)
{
    if (!ad_recording_is_open())
        return AD_OK;
    AD_TRY(ad_view_state_ensure(ad_tape_current()));
    return ad_detached_add(&ad_view_state_current()->detached, result, arguments, count,
                           has_gradient);
}

ad_status ad_refuse_tracked_view(const ad_view *view, const char *what)
{
    if (!ad_view_is_tracked(view))
        return AD_OK;
    return ad_fail(AD_ERROR_STATE,
                   "%s is not recorded, but uses a view of the open recording, %s; end the "
                   "recording first, or use ad_batch_eval and give all results adjoints",
                   what, ad_view_to_text(view).text);
}

ad_status ad_input_view(ad_view *view)
{
    if (!view)
        return ad_tape_keep_error(ad_fail_null("view"));
    ad_status status = ad_record_is_passive() ? AD_OK : ad_record_check();
    if (status == AD_OK && !view->spec.adjoint)
        status = ad_fail(AD_ERROR_ARGUMENT,
                         "the view has no adjoint; set `adjoint` in the spec that makes it");
    const ad_view flat = ad_view_flat_part(view);
    return ad_tape_keep_error(status == AD_OK ? register_view(&flat, false) : status);
}
