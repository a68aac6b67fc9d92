/* The swept sets of stale_adjoints.h, as rings of buffers under one lock. */
#include "view/state/stale_adjoints.h"

#include "base/lock.h"
#include "base/macros.h"
#include "view/state/copy.h"
#include "view/state/fingerprints.h"
#include "view/state/saved_values.h"

#include <stddef.h>

/* Guards all sets. While it is held, the last view of a member cannot be freed. */
AD_GLOBAL_LOCK(lock);

static ad_buffer *buffer_at(ad_ring *link)
{
    return (ad_buffer *)((char *)link - offsetof(ad_buffer, swept_ring));
}

static void unlink_ring(const ad_ring *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

static void take_out(ad_buffer *buffer)
{
    if (!atomic_load(&buffer->in_swept_set))
        return;
    unlink_ring(&buffer->swept_ring);
    atomic_store(&buffer->in_swept_set, false);
}

static ad_status zero(ad_buffer *adjoint)
{
    const ad_view all = ad_buffer_view(adjoint);
    AD_TRY(ad_view_will_write(&all));
    /* If the user cannot see the adjoint, ad_view_materialise_adjoint zeroes it on demand. */
    adjoint->unwritten = !atomic_load(&adjoint->exposed) && !atomic_load(&adjoint->handles);
    if (adjoint->unwritten)
        return AD_OK;
    AD_TRY(ad_zero_values(&all));
    return ad_memory_of(adjoint->space)->fence();
}

static ad_status poison(ad_buffer *adjoint)
{
    const ad_view all = ad_buffer_view(adjoint);
    AD_TRY(ad_view_will_write(&all));
    AD_TRY(ad_poison_values(&all));
    adjoint->unwritten = false;
    return ad_memory_of(adjoint->space)->fence();
}

/* Fills the buffer's adjoint with zeros or NaN, by calling `fill`, unless it has been put to
 * another use since its sweep. That is so if a sweep has claimed it, if a recording has used it as
 * data, or if the library has written it since, as a batch or a copy of seeds does. */
static ad_status overwrite(ad_buffer *buffer, ad_status (*fill)(ad_buffer *adjoint))
{
    ad_buffer *adjoint = buffer->adjoint;
    if (atomic_load(&adjoint->used_as_data) ||
        atomic_load(&adjoint->writes) != buffer->swept_writes ||
        atomic_exchange(&adjoint->claimed, true))
        return AD_OK;
    const ad_status status = fill(adjoint);
    buffer->swept_writes = atomic_load(&adjoint->writes);
    atomic_store(&adjoint->claimed, false);
    return status;
}

/* Zeroes the adjoints of all buffers in a ring and takes them out, except for the link `kept`. */
static ad_status zero_others(const ad_ring *kept)
{
    while (kept->next && kept->next != kept) {
        ad_buffer *buffer = buffer_at(kept->next);
        AD_TRY(overwrite(buffer, zero));
        take_out(buffer);
    }
    return AD_OK;
}

ad_status ad_swept_zero_stale(ad_swept_set *set)
{
    pthread_mutex_lock(&lock);
    const ad_status status = zero_others(set);
    pthread_mutex_unlock(&lock);
    return status;
}

ad_status ad_swept_zero_stale_peers(ad_buffer *buffer)
{
    if (!atomic_load(&buffer->in_swept_set))
        return AD_OK;
    pthread_mutex_lock(&lock);
    const ad_status status = atomic_load(&buffer->in_swept_set) && buffer->outlives_tape
                                 ? zero_others(&buffer->swept_ring)
                                 : AD_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

void ad_swept_add(ad_swept_set *set, ad_buffer *buffer)
{
    if (!atomic_load(&buffer->handles))
        return;
    pthread_mutex_lock(&lock);
    take_out(buffer);
    buffer->swept_ring = (ad_ring){.next = set->next ? set->next : set, .previous = set};
    buffer->swept_ring.next->previous = &buffer->swept_ring;
    set->next = &buffer->swept_ring;
    buffer->swept_writes = atomic_load(&buffer->adjoint->writes);
    atomic_store(&buffer->adjoint->used_as_data, false);
    buffer->outlives_tape = false;
    atomic_store(&buffer->in_swept_set, true);
    /* Another thread may have freed the last view before it could see the set. */
    if (!atomic_load(&buffer->handles))
        take_out(buffer);
    pthread_mutex_unlock(&lock);
}

void ad_swept_remove(ad_buffer *buffer)
{
    if (!atomic_load(&buffer->in_swept_set))
        return;
    pthread_mutex_lock(&lock);
    take_out(buffer);
    pthread_mutex_unlock(&lock);
}

bool ad_swept_is_empty(const ad_swept_set *set)
{
    pthread_mutex_lock(&lock);
    const bool empty = !set->next || set->next == set;
    pthread_mutex_unlock(&lock);
    return empty;
}

void ad_swept_poison(ad_swept_set *set)
{
    pthread_mutex_lock(&lock);
    for (ad_ring *link = set->next; link && link != set; link = link->next)
        (void)overwrite(buffer_at(link), poison);
    pthread_mutex_unlock(&lock);
}

void ad_swept_release(ad_swept_set *set)
{
    pthread_mutex_lock(&lock);
    for (ad_ring *link = set->next; link && link != set; link = link->next)
        buffer_at(link)->outlives_tape = true;
    if (set->next)
        unlink_ring(set);
    pthread_mutex_unlock(&lock);
}
