/* Copy on write for saved values (saved_values.h). Those that have no copy yet are on their
 * buffer's list. */
#include "view/state/saved_values.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "view/layout.h"
#include "view/state/copy.h"
#include "view/state/list.h"

struct ad_saved_values {
    ad_view live;                  /* the view that was saved */
    ad_view copy;                  /* all zeros while `live` still holds the values */
    ad_saved_values *next, **link; /* on the buffer's list, under its lock */
    bool same_strides;             /* as given to ad_saved_values_new */
    bool lost;                     /* memory ran out when the copy had to be made */
};

/* The stable buffers that have saved values, and the lock of that list. The library may write
 * stable memory through another wrap of it, and must then find those values. This lock is taken
 * before a buffer's. */
AD_GLOBAL_LOCK(stable_lock);
static ad_buffer *stable_buffers;

/* Counts saved values that are added to or removed from a stable buffer, which is listed while it
 * has any. */
static void count_stable(ad_buffer *buffer, bool added)
{
    if (!buffer->whole.stable)
        return;
    pthread_mutex_lock(&stable_lock);
    buffer->saved_count = added ? buffer->saved_count + 1 : buffer->saved_count - 1;
    if (added && buffer->saved_count == 1)
        AD_LIST_PUSH(&stable_buffers, buffer, next_stable, stable_link);
    else if (!buffer->saved_count)
        AD_LIST_REMOVE(buffer, next_stable, stable_link);
    pthread_mutex_unlock(&stable_lock);
}

static void unlist(ad_saved_values *saved)
{
    AD_LIST_REMOVE(saved, next, link);
}

static ad_status make_copy(ad_saved_values *saved)
{
    const ad_view *live = &saved->live;
    AD_SCOPED_VIEW made;
    AD_TRY(saved->same_strides ? ad_view_temporary_same_strides(live, &made)
                               : ad_view_temporary_like(live, live->spec.space, &made));
    /* Elements that share memory cannot be copied one by one. */
    AD_TRY(saved->same_strides && ad_view_overlaps_itself(live)
               ? ad_memory_of(live->spec.space)
                     ->copy(ad_view_address(&made), ad_view_address(live), made.buffer->bytes)
               : ad_copy_values(&made, live));
    saved->copy = ad_view_hold(&made);
    return AD_OK;
}

/* Whether one copy can serve both, which are of the same buffer. */
static bool can_share(const ad_saved_values *a, const ad_saved_values *b)
{
    return a->same_strides == b->same_strides && a->live.offset == b->live.offset &&
           ad_specs_match(&a->live.spec, &b->live.spec);
}

/* Copies those of the buffer's saved values that overlap the view. With `give_up`, values that
 * cannot be copied are marked as lost, and the call succeeds. */
static ad_status copy_overlapping(ad_buffer *buffer, const ad_view *view, bool give_up)
{
    const char *begin = ad_view_address(view), *end = begin + ad_spec_span_bytes(&view->spec);
    ad_status status = AD_OK;
    pthread_mutex_lock(&buffer->lock);
    ad_saved_values *next =
        begin < buffer->saved_end && buffer->saved_begin < end ? buffer->saved_values : NULL;
    for (const ad_saved_values *last = NULL; next && status == AD_OK;) {
        ad_saved_values *saved = next;
        next = saved->next;
        if (!ad_views_overlap(view, &saved->live))
            continue;
        if (last && can_share(last, saved)) {
            saved->copy = ad_view_hold(&last->copy);
        } else {
            status = make_copy(saved);
            last = status == AD_OK ? saved : last;
        }
        saved->lost = status != AD_OK && give_up;
        if (saved->lost)
            status = AD_OK;
        if (status == AD_OK)
            unlist(saved);
    }
    pthread_mutex_unlock(&buffer->lock);
    return status;
}

/* Does the same for other stable buffers that wrap some of the view's memory. */
static ad_status copy_in_other_wraps(const ad_view *view)
{
    const uintptr_t begin = (uintptr_t)view->buffer->data, end = begin + view->buffer->bytes;
    ad_status status = AD_OK;
    pthread_mutex_lock(&stable_lock);
    for (ad_buffer *other = stable_buffers; other && status == AD_OK; other = other->next_stable)
        if (other != view->buffer && atomic_load(&other->exposed) && (uintptr_t)other->data < end &&
            begin < (uintptr_t)other->data + other->bytes)
            status = copy_overlapping(other, view, false);
    pthread_mutex_unlock(&stable_lock);
    return status;
}

ad_status ad_saved_values_new(const ad_view *view, bool same_strides, ad_saved_values **result)
{
    ad_saved_values *saved = malloc(sizeof *saved);
    *result = saved;
    if (!saved)
        return ad_fail_memory();
    ad_buffer *buffer = view->buffer;
    *saved = (ad_saved_values){.live = ad_view_hold(view), .same_strides = same_strides};
    saved->live.spec.adjoint = false;
    count_stable(buffer, true);
    if (atomic_load(&buffer->exposed) && !buffer->whole.stable) {
        const ad_status status = make_copy(saved);
        if (status != AD_OK) {
            ad_saved_values_free(saved);
            *result = NULL;
        }
        return status;
    }
    const char *begin = ad_view_address(view), *end = begin + ad_spec_span_bytes(&view->spec);
    pthread_mutex_lock(&buffer->lock);
    AD_LIST_PUSH(&buffer->saved_values, saved, next, link);
    buffer->saved_begin = saved->next ? AD_MIN(begin, buffer->saved_begin) : begin;
    buffer->saved_end = saved->next ? AD_MAX(end, buffer->saved_end) : end;
    pthread_mutex_unlock(&buffer->lock);
    return AD_OK;
}

void ad_saved_values_free(ad_saved_values *saved)
{
    if (!saved)
        return;
    pthread_mutex_lock(&saved->live.buffer->lock);
    unlist(saved);
    pthread_mutex_unlock(&saved->live.buffer->lock);
    count_stable(saved->live.buffer, false);
    ad_view_drop(&saved->copy);
    ad_view_drop(&saved->live);
    free(saved);
}

ad_status ad_saved_values_get(ad_saved_values *saved, ad_view *values)
{
    pthread_mutex_lock(&saved->live.buffer->lock);
    *values = saved->copy.buffer ? saved->copy : saved->live;
    const bool lost = saved->lost;
    pthread_mutex_unlock(&saved->live.buffer->lock);
    if (lost)
        return ad_fail(AD_ERROR_MEMORY, "values that the sweep needs could not be saved when their "
                                        "view was freed or its address taken; record again");
    return AD_OK;
}

ad_status ad_view_will_write(const ad_view *view)
{
    AD_TRY(copy_overlapping(view->buffer, view, false));
    if (atomic_load(&view->buffer->exposed))
        AD_TRY(copy_in_other_wraps(view));
    atomic_fetch_add(&view->buffer->writes, 1);
    return AD_OK;
}

/* Gives the buffer new memory, and leaves the old to its saved values. The caller holds its lock.
 */
static ad_status exchange_memory(ad_buffer *buffer, ad_view *old)
{
    const ad_view whole = ad_buffer_view(buffer);
    AD_TRY(ad_view_temporary_same_strides(&whole, old));
    char *const fresh = old->buffer->data;
    old->buffer->data = buffer->data;
    old->buffer->transient = buffer->transient;
    buffer->data = fresh;
    buffer->exchanged |= !buffer->transient;
    buffer->transient = true;
    while (buffer->saved_values) {
        ad_saved_values *saved = buffer->saved_values;
        saved->copy = ad_view_hold(&(ad_view){
            .spec = saved->live.spec, .buffer = old->buffer, .offset = saved->live.offset});
        unlist(saved);
    }
    return AD_OK;
}

ad_status ad_view_will_replace(const ad_view *view)
{
    ad_buffer *buffer = view->buffer;
    AD_SCOPED_VIEW old = {0};
    pthread_mutex_lock(&buffer->lock);
    const bool exchanges = buffer->saved_values && !atomic_load(&buffer->exposed) &&
                           !buffer->adoption && ad_view_fills_buffer(view);
    const ad_status status = exchanges ? exchange_memory(buffer, &old) : AD_OK;
    pthread_mutex_unlock(&buffer->lock);
    AD_TRY(status);
    return ad_view_will_write(view);
}

void ad_buffer_copy_saved_values(ad_buffer *buffer)
{
    const ad_view whole = ad_buffer_view(buffer);
    copy_overlapping(buffer, &whole, true);
}
