/* The buffers with adjoints that a recording has used. */
#include "view/state/foreign.h"
#include "view/state/rewrap.h"
#include "view/state/state.h"

#include <adtape/loop.h>
#include <search.h>

static _Thread_local ad_access_observer *current_observer;

ad_access_observer *ad_access_observer_set(ad_access_observer *observer)
{
    ad_access_observer *const previous = current_observer;
    current_observer = observer;
    return previous;
}

void ad_recording_resume(ad_tape **paused)
{
    ad_tape_switch(*paused);
}

bool ad_end_leaked_recordings(void)
{
    const bool any = ad_tape_current();
    for (ad_tape *open = NULL; ad_tape_current() && ad_tape_current() != open;)
        ad_tape_end(open = ad_tape_current());
    return any;
}

bool ad_recording_is_open(void)
{
    return ad_tape_current() != NULL;
}

static int compare_buffers(const void *a, const void *b)
{
    const uintptr_t x = (uintptr_t)((const ad_tracked_buffer *)a)->whole.buffer,
                    y = (uintptr_t)((const ad_tracked_buffer *)b)->whole.buffer;
    return (x > y) - (x < y);
}

ad_view_state *ad_view_state_current(void)
{
    return ad_view_state_of(ad_tape_current());
}

static ad_tracked_buffer *find_tracked(const ad_view_state *state, const ad_view *view)
{
    ad_tracked_buffer key;
    key.whole.buffer = view->buffer;
    ad_tracked_buffer *const *found = state ? tfind(&key, &state->tree, compare_buffers) : NULL;
    return found ? *found : NULL;
}

ad_tracked_buffer *ad_tracked_buffer_of(const ad_view *view)
{
    return find_tracked(ad_view_state_current(), view);
}

bool ad_buffer_is_visible(const ad_buffer *buffer)
{
    return buffer->adoption || atomic_load(&buffer->handles) ||
           atomic_load(&buffer->adjoint->handles);
}

static void unlist(ad_tracked_buffer *tracked)
{
    pthread_mutex_lock(&tracked->whole.buffer->lock);
    if (tracked->open_link && (*tracked->open_link = tracked->next_open))
        tracked->next_open->open_link = tracked->open_link;
    tracked->open_link = NULL;
    pthread_mutex_unlock(&tracked->whole.buffer->lock);
}

static void end_recording(ad_view_hooks *view_hooks)
{
    ad_view_state *state = (ad_view_state *)view_hooks;
    for (ad_tracked_buffer *tracked = state->tracked; tracked; tracked = tracked->next)
        unlist(tracked);
    ad_value_planes_free(&state->value_planes, &state->pool);
}

static void poison(ad_view_hooks *view_hooks)
{
    ad_view_state *state = (ad_view_state *)view_hooks;
    for (const ad_tracked_buffer *tracked = state->tracked; tracked; tracked = tracked->next)
        ad_swept_add(&state->swept, tracked->whole.buffer);
    ad_swept_poison(&state->swept);
}

static void free_tracked(void *data)
{
    ad_tracked_buffer *tracked = data;
    unlist(tracked);
    ad_fingerprints_drop(&tracked->fingerprints);
    ad_fingerprints_drop(&tracked->first_values);
    ad_fingerprints_drop(&tracked->last_values);
    ad_view_drop(&tracked->whole);
    free(tracked);
}

static ad_view_hooks *reset(ad_view_hooks *view_hooks, bool for_good)
{
    ad_view_state *state = (ad_view_state *)view_hooks;
    ad_value_planes_free(&state->value_planes, &state->pool);
    /* A recording of views has had its chance to use the old spares. */
    if (state->tracked || for_good)
        ad_fingerprint_pool_free(&state->pool);
    for (ad_tracked_buffer *tracked = state->tracked; tracked && !for_good; tracked = tracked->next)
        ad_fingerprints_drop_pooled(&state->pool, &tracked->fingerprints);
    tdestroy(state->tree, free_tracked);
    ad_detached_free(&state->detached);
    ad_foreign_work_free(state->foreign);
    const size_t lasting = offsetof(ad_view_state, tracked);
    memset((char *)state + lasting, 0, sizeof *state - lasting);
    if (!for_good && (state->pool.items || !ad_swept_is_empty(&state->swept)))
        return view_hooks;
    ad_swept_release(&state->swept);
    free(state);
    return NULL;
}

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

/* Whether an overlap with the view is no mere reuse of an address. The views that a checkpointed
 * step is lent have no handles, but the account keeps their memory alive. */
static bool is_rival(const ad_buffer *buffer, const ad_view *view)
{
    return ad_buffer_is_visible(buffer) || (buffer->owned && view->spec.adjoint);
}

static ad_status check_aliases(const ad_view_state *state, const ad_view *view)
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

ad_status ad_view_state_ensure(ad_tape *tape)
{
    ad_view_state *state = ad_view_state_current();
    if (!state && (state = calloc(1, sizeof *state)))
        state->view_hooks = (ad_view_hooks){.before = ad_view_state_begin_sweep,
                                            .after = ad_view_state_end_sweep,
                                            .spoil = poison,
                                            .end = end_recording,
                                            .forget = reset};
    if (!state)
        return ad_fail_memory();
    state->has_parent = tape->parent != NULL;
    tape->view_hooks = &state->view_hooks;
    return AD_OK;
}

/* A step may wrap memory for itself, but no derivative passes from there to a parent's views. */
static ad_status check_parent_tapes(const ad_tape *tape, const ad_view *view, bool *reuses_memory)
{
    if (!tape->parent || view->buffer->owned || !view->spec.adjoint || ad_view_is_tracked(view))
        return AD_OK;
    while ((tape = tape->parent)) {
        AD_TRY(check_aliases(ad_view_state_of(tape), view));
        *reuses_memory |= tape->view_hooks && ad_rewrap_reuses_memory(ad_view_state_of(tape), view);
    }
    return AD_OK;
}

static ad_status start_tracking(ad_tape *tape, const ad_view *view)
{
    ad_buffer *buffer = view->buffer;
    bool reuses_memory = false;
    AD_TRY(check_parent_tapes(tape, view, &reuses_memory));
    AD_TRY(ad_view_state_ensure(tape));
    ad_view_state *state = ad_view_state_current();
    AD_TRY(ad_storage_charge(tape, sizeof(ad_tracked_buffer)));
    ad_tracked_buffer *tracked = malloc(sizeof *tracked);
    if (tracked)
        *tracked = (ad_tracked_buffer){ad_buffer_view(buffer), atomic_load(&buffer->writes),
                                       .next = state->tracked};
    if (!tracked || !tsearch(tracked, &state->tree, compare_buffers)) {
        free(tracked);
        return ad_fail_memory();
    }
    ad_view_hold(&tracked->whole);
    tracked->reuses_memory = reuses_memory || (atomic_load(&buffer->exposed) &&
                                               ad_rewrap_reuses_memory(state, &tracked->whole));
    state->tracked = tracked;
    atomic_store(&buffer->thread, pthread_self());
    pthread_mutex_lock(&buffer->lock);
    if ((tracked->next_open = buffer->tracked))
        tracked->next_open->open_link = &tracked->next_open;
    *(tracked->open_link = &buffer->tracked) = tracked;
    pthread_mutex_unlock(&buffer->lock);
    return AD_OK;
}

static ad_status ad_refuse_external_write(const ad_view *view)
{
    return ad_fail(AD_ERROR_STATE,
                   "a view, %s, was written by work that this recording did not see, such as "
                   "another tape's; copy such values in with ad_deep_copy",
                   ad_view_to_text(view).text);
}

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

/* `used` is false if the view is only named as an input. */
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
    /* A tape with a parent is freed at each new recording of the parent, which needs the pool. */
    if (view->spec.space == AD_CUDA && !tape->parent)
        tape->trim_pool = ad_cuda_memory.trim;
    if (ad_view_state_current())
        AD_TRY(ad_detached_use(&ad_view_state_current()->detached, view));
    AD_TRY(ad_foreign_use(ad_foreign_work_current(), view));
    ad_tracked_buffer *tracked = ad_tracked_buffer_of(view);
    if (tracked && tracked->writes != atomic_load(&view->buffer->writes)) {
        if (!ad_view_state_current()->open_reruns)
            return ad_refuse_external_write(view);
        set_awaits_rewrite(tracked, true);
        ad_external_writes_accept(tracked, &tracked->whole);
    }
    if (!tracked) {
        AD_TRY(check_aliases(ad_view_state_current(), view));
        if (!view->buffer->adjoint) {
            atomic_store_explicit(&view->buffer->used_as_data, true, memory_order_relaxed);
            return AD_OK;
        }
        AD_TRY(start_tracking(tape, view));
        tracked = ad_view_state_current()->tracked;
    }
    tracked->used |= used;
    return AD_OK;
}

ad_status ad_track_use(const ad_view *view)
{
    return register_view(view, true);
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
           check_aliases(ad_view_state_current(), view) == AD_OK;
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

ad_status ad_track_begin_rerun(void)
{
    AD_TRY(ad_view_state_ensure(ad_tape_current()));
    ad_view_state *state = ad_view_state_current();
    for (; !state->open_reruns && state->rerun_written;
         state->rerun_written = state->rerun_written->next_rerun_written)
        state->rerun_written->rerun_written = false;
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
    if (--state->open_reruns || !state->awaiting_rewrite)
        return AD_OK;
    const ad_tracked_buffer *tracked = state->tracked;
    while (!tracked->awaits_rewrite)
        tracked = tracked->next;
    return ad_refuse_external_write(&tracked->whole);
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

bool ad_view_is_tracked(const ad_view *view)
{
    const ad_tape *tape = ad_tape_current();
    while (tape && !find_tracked(ad_view_state_of(tape), view))
        tape = tape->parent;
    return tape != NULL;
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
    ad_status status = !view                    ? ad_fail_null("view")
                       : ad_record_is_passive() ? AD_OK
                                                : ad_record_check();
    const ad_view flat = view ? ad_view_flat_part(view) : (ad_view){0};
    if (status == AD_OK)
        status = view->spec.adjoint
                     ? register_view(&flat, false)
                     : ad_fail(AD_ERROR_ARGUMENT,
                               "the view has no adjoint; set `adjoint` in the spec that makes it");
    return ad_tape_keep_error(status);
}
