/* The lifetime of a recording's view state, and of its tracked buffers. See state.h and track.h. */
#include "view/state/state.h"

#include "view/state/aliases.h"
#include "view/state/foreign.h"
#include "view/state/list.h"
#include "view/state/rewrap.h"

#include <search.h>

static int compare_buffers(const void *a, const void *b)
{
    const uintptr_t x = (uintptr_t)((const ad_tracked_buffer *)a)->whole.buffer,
                    y = (uintptr_t)((const ad_tracked_buffer *)b)->whole.buffer;
    return (x > y) - (x < y);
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

bool ad_view_is_tracked(const ad_view *view)
{
    const ad_tape *tape = ad_tape_current();
    while (tape && !find_tracked(ad_view_state_of(tape), view))
        tape = tape->parent;
    return tape != NULL;
}

bool ad_buffer_is_visible(const ad_buffer *buffer)
{
    return buffer->adoption || atomic_load(&buffer->handles) ||
           atomic_load(&buffer->adjoint->handles);
}

/* Takes the record off its buffer's list of open recordings. */
static void unlist(ad_tracked_buffer *tracked)
{
    pthread_mutex_lock(&tracked->whole.buffer->lock);
    AD_LIST_REMOVE(tracked, next_open, open_link);
    pthread_mutex_unlock(&tracked->whole.buffer->lock);
}

/* The hook for the end of the recording. It keeps only what the sweeps need. */
static void end_recording(ad_view_hooks *view_hooks)
{
    ad_view_state *state = (ad_view_state *)view_hooks;
    for (ad_tracked_buffer *tracked = state->tracked; tracked; tracked = tracked->next)
        unlist(tracked);
    ad_value_planes_free(&state->value_planes, &state->pool);
}

/* The hook for a failed sweep. No adjoint may then pass for a gradient, so all become NaN. */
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

/* The hook for a tape that is begun again, or with `for_good`, freed. Returns the state if it has
 * something to keep for the next recording; otherwise frees it and returns NULL. */
static ad_view_hooks *reset(ad_view_hooks *view_hooks, bool for_good)
{
    ad_view_state *state = (ad_view_state *)view_hooks;
    ad_value_planes_free(&state->value_planes, &state->pool);
    /* If a recording that used views has left memory in the pool, that memory has sizes which are
     * no longer needed. */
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

ad_status ad_view_state_ensure(ad_tape *tape)
{
    ad_view_state *state = ad_view_state_current();
    if (!state) {
        state = calloc(1, sizeof *state);
        if (!state)
            return ad_fail_memory();
        state->view_hooks = (ad_view_hooks){.before = ad_view_state_begin_sweep,
                                            .after = ad_view_state_end_sweep,
                                            .poison = poison,
                                            .end = end_recording,
                                            .reset = reset};
    }
    state->has_parent = tape->parent != NULL;
    tape->view_hooks = &state->view_hooks;
    return AD_OK;
}

ad_status ad_view_state_add(ad_tape *tape, const ad_view *view)
{
    ad_buffer *buffer = view->buffer;
    bool reuses_memory = false;
    AD_TRY(ad_refuse_parent_aliases(tape, view, &reuses_memory));
    AD_TRY(ad_view_state_ensure(tape));
    ad_view_state *state = ad_view_state_current();
    AD_TRY(ad_storage_charge(tape, sizeof(ad_tracked_buffer)));
    ad_tracked_buffer *tracked = malloc(sizeof *tracked);
    if (tracked)
        *tracked = (ad_tracked_buffer){.whole = ad_buffer_view(buffer),
                                       .writes = atomic_load(&buffer->writes),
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
    AD_LIST_PUSH(&buffer->tracked, tracked, next_open, open_link);
    pthread_mutex_unlock(&buffer->lock);
    return AD_OK;
}
