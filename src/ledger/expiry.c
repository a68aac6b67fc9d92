#include "ledger/expiry.h"

#include "base/error.h"
#include "ledger/copy.h"
#include "ledger/seal.h"
#include "ledger/watch.h"

#include <stdlib.h>

struct ad_swept_set {
    ad_buffer *first;
    bool released;
};

/* Of all sets. While it is held, the last view of a member cannot be freed. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take_out(ad_buffer *buffer)
{
    ad_swept_set *set = atomic_exchange(&buffer->swept_set, NULL);
    if (!set)
        return;
    if ((*buffer->swept_link = buffer->next_swept))
        buffer->next_swept->swept_link = buffer->swept_link;
    if (set->released && !set->first)
        free(set);
}

static ad_status zero(ad_buffer *adjoint)
{
    const ad_view all = ad_buffer_view(adjoint);
    AD_TRY(ad_view_will_write(&all));
    /* One that no view shows is zeroed by ad_view_reveal_adjoint, if ever. */
    adjoint->unwritten = !atomic_load(&adjoint->exposed) && !atomic_load(&adjoint->handles);
    if (adjoint->unwritten)
        return AD_OK;
    AD_TRY(ad_zero_values(&all));
    return ad_memory_of(adjoint->space)->fence();
}

static ad_status spoil(ad_buffer *adjoint)
{
    const ad_view all = ad_buffer_view(adjoint);
    AD_TRY(ad_view_will_write(&all));
    AD_TRY(ad_spoil_values(&all));
    adjoint->unwritten = false;
    return ad_memory_of(adjoint->space)->fence();
}

/* An adjoint is spared if a sweep has claimed it, or if it has been written since its own sweep,
 * as by a batch or with seeds. */
static ad_status overwrite(ad_buffer *buffer, ad_status (*fill)(ad_buffer *adjoint))
{
    ad_buffer *adjoint = buffer->adjoint;
    if (atomic_load(&adjoint->writes) != buffer->swept_writes ||
        atomic_exchange(&adjoint->swept, true))
        return AD_OK;
    const ad_status status = fill(adjoint);
    buffer->swept_writes = atomic_load(&adjoint->writes);
    atomic_store(&adjoint->swept, false);
    return status;
}

static ad_status expire(ad_buffer *first)
{
    for (ad_buffer *buffer = first, *next; buffer; buffer = next) {
        AD_TRY(overwrite(buffer, zero));
        next = buffer->next_swept;
        take_out(buffer);
    }
    return AD_OK;
}

void ad_swept_spoil(const ad_swept_set *set)
{
    pthread_mutex_lock(&lock);
    for (ad_buffer *buffer = set ? set->first : NULL; buffer; buffer = buffer->next_swept)
        (void)overwrite(buffer, spoil);
    pthread_mutex_unlock(&lock);
}

ad_status ad_swept_expire(ad_swept_set *set)
{
    if (!set)
        return AD_OK;
    pthread_mutex_lock(&lock);
    const ad_status status = expire(set->first);
    pthread_mutex_unlock(&lock);
    return status;
}

ad_status ad_swept_expire_with(ad_buffer *buffer)
{
    if (!atomic_load(&buffer->swept_set))
        return AD_OK;
    pthread_mutex_lock(&lock);
    const ad_swept_set *set = atomic_load(&buffer->swept_set);
    const ad_status status = set && set->released ? expire(set->first) : AD_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

ad_status ad_swept_add(ad_swept_set **set, ad_buffer *buffer)
{
    if (!atomic_load(&buffer->handles))
        return AD_OK;
    if (!*set && !(*set = calloc(1, sizeof **set)))
        return ad_fail_memory();
    pthread_mutex_lock(&lock);
    take_out(buffer);
    if ((buffer->next_swept = (*set)->first))
        buffer->next_swept->swept_link = &buffer->next_swept;
    *(buffer->swept_link = &(*set)->first) = buffer;
    buffer->swept_writes = atomic_load(&buffer->adjoint->writes);
    atomic_store(&buffer->swept_set, *set);
    /* Another thread may have freed the last view before it could see the set. */
    if (!atomic_load(&buffer->handles))
        take_out(buffer);
    pthread_mutex_unlock(&lock);
    return AD_OK;
}

void ad_swept_remove(ad_buffer *buffer)
{
    if (!atomic_load(&buffer->swept_set))
        return;
    pthread_mutex_lock(&lock);
    take_out(buffer);
    pthread_mutex_unlock(&lock);
}

bool ad_swept_is_empty(const ad_swept_set *set)
{
    if (!set)
        return true;
    pthread_mutex_lock(&lock);
    const bool empty = !set->first;
    pthread_mutex_unlock(&lock);
    return empty;
}

void ad_swept_release(ad_swept_set *set)
{
    if (!set)
        return;
    pthread_mutex_lock(&lock);
    set->released = true;
    if (!set->first)
        free(set);
    pthread_mutex_unlock(&lock);
}
