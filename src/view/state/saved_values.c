#include "view/state/saved_values.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "view/layout.h"
#include "view/state/copy.h"

struct ad_saved_values {
    ad_view live, saved; /* `saved` is all zeros while the watch is on its buffer's list */
    ad_saved_values *next, **link; /* `link` points at what points at this watch */
    bool same_strides, lost;       /* lost: the values could not be saved */
};

/* The library may write stable memory through another wrap of it, and must then find
 * the watches. This lock is taken before a buffer's. */
AD_GLOBAL_LOCK(stable_lock);
static ad_buffer *stable_buffers;

static void count_watch(ad_buffer *buffer, bool comes)
{
    if (!buffer->whole.stable)
        return;
    pthread_mutex_lock(&stable_lock);
    if (comes && buffer->watch_count++ == 0) {
        if ((buffer->next_stable = stable_buffers))
            stable_buffers->stable_link = &buffer->next_stable;
        *(buffer->stable_link = &stable_buffers) = buffer;
    } else if (!comes && --buffer->watch_count == 0) {
        if ((*buffer->stable_link = buffer->next_stable))
            buffer->next_stable->stable_link = buffer->stable_link;
    }
    pthread_mutex_unlock(&stable_lock);
}

static void unlist(ad_saved_values *watch)
{
    if (watch->link && (*watch->link = watch->next))
        watch->next->link = watch->link;
    watch->link = NULL;
}

static ad_status save(ad_saved_values *watch)
{
    const ad_view *live = &watch->live;
    AD_SCOPED_VIEW copy;
    AD_TRY(watch->same_strides ? ad_view_temporary_same_strides(live, &copy)
                               : ad_view_temporary_like(live, live->spec.space, &copy));
    /* Elements that share memory cannot be copied one by one. */
    AD_TRY(watch->same_strides && ad_view_overlaps_itself(live)
               ? ad_memory_of(live->spec.space)
                     ->copy(ad_view_address(&copy), ad_view_address(live), copy.buffer->bytes)
               : ad_copy_values(&copy, live));
    watch->saved = ad_view_hold(&copy);
    return AD_OK;
}

static bool can_share(const ad_saved_values *a, const ad_saved_values *b)
{
    const ad_view_spec *x = &a->live.spec, *y = &b->live.spec;
    bool same = a->same_strides == b->same_strides && a->live.offset == b->live.offset &&
                x->rank == y->rank;
    for (int d = 0; same && d < x->rank; d++)
        same = x->extents[d] == y->extents[d] && x->strides[d] == y->strides[d];
    return same;
}

/* With `give_up`, a watch that cannot be saved is lost, and its sweep will fail. */
static ad_status save_overlapping(ad_buffer *buffer, const ad_view *view, bool give_up)
{
    const char *begin = ad_view_address(view), *end = begin + ad_spec_span_bytes(&view->spec);
    ad_status status = AD_OK;
    pthread_mutex_lock(&buffer->lock);
    ad_saved_values *next =
        begin < buffer->watched_end && buffer->watched_begin < end ? buffer->watches : NULL;
    for (const ad_saved_values *last = NULL; next && status == AD_OK;) {
        ad_saved_values *watch = next;
        next = watch->next;
        if (!ad_views_overlap(view, &watch->live))
            continue;
        if (last && can_share(last, watch))
            watch->saved = ad_view_hold(&last->saved);
        else if ((status = save(watch)) == AD_OK)
            last = watch;
        if ((watch->lost = status != AD_OK && give_up))
            status = AD_OK;
        if (status == AD_OK)
            unlist(watch);
    }
    pthread_mutex_unlock(&buffer->lock);
    return status;
}

static ad_status save_in_other_wraps(const ad_view *view)
{
    const uintptr_t begin = (uintptr_t)view->buffer->data, end = begin + view->buffer->bytes;
    ad_status status = AD_OK;
    pthread_mutex_lock(&stable_lock);
    for (ad_buffer *other = stable_buffers; other && status == AD_OK; other = other->next_stable)
        if (other != view->buffer && atomic_load(&other->exposed) && (uintptr_t)other->data < end &&
            begin < (uintptr_t)other->data + other->bytes)
            status = save_overlapping(other, view, false);
    pthread_mutex_unlock(&stable_lock);
    return status;
}

ad_status ad_saved_values_new(const ad_view *view, bool same_strides, ad_saved_values **result)
{
    ad_saved_values *watch = *result = malloc(sizeof *watch);
    if (!watch)
        return ad_fail_memory();
    ad_buffer *buffer = view->buffer;
    *watch = (ad_saved_values){.live = ad_view_hold(view), .same_strides = same_strides};
    watch->live.spec.adjoint = false;
    count_watch(buffer, true);
    if (atomic_load(&buffer->exposed) && !buffer->whole.stable) {
        const ad_status status = save(watch);
        if (status != AD_OK) {
            ad_saved_values_free(watch);
            *result = NULL;
        }
        return status;
    }
    const char *begin = ad_view_address(view), *end = begin + ad_spec_span_bytes(&view->spec);
    pthread_mutex_lock(&buffer->lock);
    if ((watch->next = buffer->watches))
        watch->next->link = &watch->next;
    buffer->watched_begin = watch->next ? AD_MIN(begin, buffer->watched_begin) : begin;
    buffer->watched_end = watch->next ? AD_MAX(end, buffer->watched_end) : end;
    *(watch->link = &buffer->watches) = watch;
    pthread_mutex_unlock(&buffer->lock);
    return AD_OK;
}

void ad_saved_values_free(ad_saved_values *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->live.buffer->lock);
    unlist(watch);
    pthread_mutex_unlock(&watch->live.buffer->lock);
    count_watch(watch->live.buffer, false);
    ad_view_drop(&watch->saved);
    ad_view_drop(&watch->live);
    free(watch);
}

ad_status ad_saved_values_get(ad_saved_values *watch, ad_view *values)
{
    pthread_mutex_lock(&watch->live.buffer->lock);
    *values = watch->saved.buffer ? watch->saved : watch->live;
    const bool lost = watch->lost;
    pthread_mutex_unlock(&watch->live.buffer->lock);
    if (lost)
        return ad_fail(AD_ERROR_MEMORY, "values that the sweep needs could not be saved when their "
                                        "view was freed or its address taken; record again");
    return AD_OK;
}

ad_status ad_view_will_write(const ad_view *view)
{
    AD_TRY(save_overlapping(view->buffer, view, false));
    if (atomic_load(&view->buffer->exposed))
        AD_TRY(save_in_other_wraps(view));
    atomic_fetch_add(&view->buffer->writes, 1);
    return AD_OK;
}

ad_status ad_view_will_replace(const ad_view *view)
{
    ad_buffer *buffer = view->buffer;
    const ad_view whole = ad_buffer_view(buffer);
    AD_SCOPED_VIEW old = {0};
    ad_status status = AD_OK;
    pthread_mutex_lock(&buffer->lock);
    if (buffer->watches && !atomic_load(&buffer->exposed) && !buffer->adoption &&
        ad_view_fills_buffer(view) &&
        (status = ad_view_temporary_same_strides(&whole, &old)) == AD_OK) {
        char *const fresh = old.buffer->data;
        old.buffer->data = buffer->data;
        old.buffer->transient = buffer->transient;
        buffer->data = fresh;
        buffer->exchanged |= !buffer->transient;
        buffer->transient = true;
        for (ad_saved_values *watch; (watch = buffer->watches); unlist(watch))
            watch->saved =
                ad_view_hold(&(ad_view){watch->live.spec, old.buffer, watch->live.offset});
    }
    pthread_mutex_unlock(&buffer->lock);
    AD_TRY(status);
    return ad_view_will_write(view);
}

void ad_buffer_copy_saved_values(ad_buffer *buffer)
{
    const ad_view whole = ad_buffer_view(buffer);
    save_overlapping(buffer, &whole, true);
}
