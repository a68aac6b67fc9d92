/* Adopted allocations (adopt.h), and the index that finds them by address. The index holds no
 * references: a buffer leaves it when it dies. */
#include "view/adopt.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "view/spec.h"

#include <adtape/adopt.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

/* One adopted allocation, which the buffers of its values and of its adjoint share. */
typedef struct ad_adoption {
    uintptr_t begin, end;
    ad_buffer *values; /* NULL once the adoption has left the index */
    /* `stable` or `hidden` was set, so tapes may read it later in place of a copy */
    bool promised;
    /* The next three are those of the ad_allocation. */
    void *owner;
    void (*release)(void *owner);
    int (*count_holders)(void *owner); /* or NULL */
    _Atomic int usual_holders;         /* the count of holders while no kernel is using it */
} ad_adoption;

AD_GLOBAL_LOCK(lock);
static void *index_root; /* a search tree of adoptions, of which no two overlap */

/* Orders ranges by address. Those that overlap count as equal, so a search finds an overlap. */
static int compare(const void *a, const void *b)
{
    const ad_adoption *x = a, *y = b;
    return (x->begin >= y->end) - (x->end <= y->begin);
}

static ad_adoption *overlapping(const ad_adoption *range)
{
    ad_adoption *const *found = tfind(range, &index_root, compare);
    return found ? *found : NULL;
}

static int holders_of(const ad_adoption *adoption)
{
    return adoption->count_holders ? adoption->count_holders(adoption->owner) : 0;
}

static void unlist(ad_adoption *adoption)
{
    if (adoption->values)
        tdelete(adoption, &index_root, compare);
    adoption->values = NULL;
}

/* The values hold a reference to their adjoint, so the buffer without an adjoint is the last of the
 * two to die, and releases the allocation. */
void ad_buffer_disown(ad_buffer *buffer)
{
    ad_adoption *adoption = buffer->adoption;
    pthread_mutex_lock(&lock);
    unlist(adoption);
    pthread_mutex_unlock(&lock);
    if (buffer->adjoint)
        return;
    if (adoption->release)
        adoption->release(adoption->owner);
    free(adoption);
}

static ad_adoption range_of(const ad_view_spec *spec, const void *data)
{
    return (ad_adoption){.begin = (uintptr_t)data,
                         .end = (uintptr_t)data + ad_spec_span_bytes(spec)};
}

/* Takes a reference, unless the count has reached 0: that buffer is dying, and its thread is about
 * to take it out of the index. The caller holds the lock. */
static bool try_hold(ad_buffer *buffer)
{
    size_t count = atomic_load(&buffer->references);
    while (count && !atomic_compare_exchange_weak(&buffer->references, &count, count + 1))
        ;
    return count != 0;
}

/* Returns a held view of the array, if it lies inside an adopted allocation that suits the spec;
 * otherwise all zeros. The caller holds the lock. */
static ad_view look_up(const ad_view_spec *spec, const void *data)
{
    const ad_adoption range = range_of(spec, data), *found = overlapping(&range);
    if (!found || range.begin < found->begin || range.end > found->end)
        return (ad_view){0};
    ad_buffer *buffer = found->values;
    const size_t size = ad_type_size(spec->type);
    if (buffer->whole.type != spec->type || buffer->space != spec->space ||
        (spec->adjoint && !buffer->adjoint) || (range.begin - found->begin) % size != 0)
        return (ad_view){0};
    ad_view view = {
        .spec = *spec, .buffer = buffer, .offset = (int64_t)((range.begin - found->begin) / size)};
    view.spec.stable = buffer->whole.stable;
    return try_hold(buffer) ? view : (ad_view){0};
}

ad_status ad_view_find(const ad_view_spec *spec, const void *data, ad_view **view)
{
    if (view)
        *view = NULL;
    if (!spec || !view)
        return ad_fail_null(spec ? "view" : "spec");
    ad_view_spec complete = *spec;
    AD_TRY(ad_spec_accept(&complete, true));
    pthread_mutex_lock(&lock);
    AD_SCOPED_VIEW found = look_up(&complete, data);
    pthread_mutex_unlock(&lock);
    return found.buffer ? ad_view_new_handle(&found, view) : AD_OK;
}

/* Adds the adoption to the index, whose lock the caller holds. An older one that overlaps it is
 * evicted if only tapes still refer to it, since its memory may have been freed and allocated anew.
 * If it was not, a recording that meets both buffers refuses them. */
static ad_status enlist(ad_adoption *adoption)
{
    for (ad_adoption *other = overlapping(adoption); other; other = overlapping(adoption)) {
        if (atomic_load(&other->values->references) &&
            (other->promised || atomic_load(&other->values->handles)))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "the memory overlaps some that is already wrapped, %s, but reaches "
                           "beyond it or differs in its type or in having an adjoint; wrap the "
                           "whole array first, with an adjoint if any part needs one",
                           ad_view_to_text(&(ad_view){.spec = other->values->whole}).text);
        unlist(other);
    }
    return tsearch(adoption, &index_root, compare) ? AD_OK : ad_fail_memory();
}

/* Turns `fresh`, a plain wrap of the allocation, into its adoption. But if the memory is already
 * adopted, leaves `fresh` alone and sets `shared` to a held view of the existing adoption. */
static ad_status take_over(const ad_allocation *allocation, ad_view *fresh, ad_view *shared)
{
    ad_adoption *adoption = malloc(sizeof *adoption);
    if (!adoption)
        return ad_fail_memory();
    ad_buffer *values = fresh->buffer;
    *adoption = range_of(&fresh->spec, allocation->data);
    adoption->values = values;
    adoption->promised = allocation->stable || allocation->hidden;
    adoption->owner = allocation->owner;
    adoption->release = allocation->release;
    adoption->count_holders = allocation->count_holders;
    atomic_store(&adoption->usual_holders, holders_of(adoption));

    pthread_mutex_lock(&lock);
    *shared = look_up(&fresh->spec, allocation->data);
    const ad_status status = shared->buffer ? AD_OK : enlist(adoption);
    const bool kept = !shared->buffer && status == AD_OK;
    for (ad_buffer *buffer = values; kept && buffer; buffer = buffer->adjoint) {
        buffer->adoption = adoption;
        buffer->owned = true;
        buffer->unwritten = buffer != values;
        atomic_store(&buffer->exposed, buffer == values && !allocation->hidden);
    }
    pthread_mutex_unlock(&lock);
    if (!kept)
        free(adoption);
    return status;
}

/* Sets *kept if the allocation's owner now belongs to a new adoption, which will release it. */
static ad_status adopt(const ad_allocation *allocation, ad_view **whole, bool *kept)
{
    if (!whole)
        return ad_fail(AD_ERROR_ARGUMENT, "ad_view_adopt: whole must not be NULL");
    if (allocation->count < 1)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "an allocation of %" PRId64 " elements; use ad_view_wrap for an empty one",
                       allocation->count);
    const ad_view_spec spec = {AD_SHAPE(allocation->count), .space = allocation->space,
                               .type = allocation->type, .stable = allocation->stable};
    ad_view *fresh;
    AD_TRY(ad_view_wrap(&spec, allocation->data, allocation->adjoint, &fresh));
    AD_SCOPED_VIEW shared = {0};
    const ad_status status = take_over(allocation, fresh, &shared);
    *kept = status == AD_OK && !shared.buffer;
    if (*kept) {
        *whole = fresh;
        return AD_OK;
    }
    ad_view_drop(fresh);
    free(fresh);
    return status == AD_OK ? ad_view_new_handle(&shared, whole) : status;
}

ad_status ad_view_adopt(const ad_allocation *allocation, ad_view **whole)
{
    if (whole)
        *whole = NULL;
    if (!allocation)
        return ad_fail_null("allocation");
    bool kept = false;
    const ad_status status = adopt(allocation, whole, &kept);
    if (!kept && allocation->release)
        allocation->release(allocation->owner);
    return status;
}

void *ad_view_owner(const ad_view *view)
{
    if (!view)
        (void)ad_fail_null("view");
    return view && view->buffer->adoption ? view->buffer->adoption->owner : NULL;
}

ad_view ad_adoption_find(const void *address)
{
    const ad_adoption byte = {.begin = (uintptr_t)address, .end = (uintptr_t)address + 1};
    pthread_mutex_lock(&lock);
    const ad_adoption *found = overlapping(&byte);
    const ad_view whole =
        found && try_hold(found->values) ? ad_buffer_view(found->values) : (ad_view){0};
    pthread_mutex_unlock(&lock);
    return whole;
}

int ad_adoption_holders(const ad_buffer *buffer)
{
    return holders_of(buffer->adoption);
}

void ad_adoption_accept_holders(const ad_buffer *buffer)
{
    atomic_store_explicit(&buffer->adoption->usual_holders, ad_adoption_holders(buffer),
                          memory_order_relaxed);
}

/* The allocations that have more holders than usual. */
typedef struct gained_list {
    AD_VECTOR(ad_view) wholes; /* held */
    bool incomplete;           /* memory ran out for the list */
} gained_list;

/* The callback for twalk_r, which visits an inner node three times and a leaf once. A count that
 * has fallen becomes the usual one. */
static void note_if_gained(const void *node, VISIT when, void *context)
{
    gained_list *all = context;
    ad_adoption *adoption = *(ad_adoption *const *)node;
    if ((when != postorder && when != leaf) || !atomic_load(&adoption->values->exposed))
        return;
    const int holders = holders_of(adoption);
    if (holders <= atomic_load(&adoption->usual_holders))
        atomic_store(&adoption->usual_holders, holders);
    else if (!ad_vector_reserve(&all->wholes, all->wholes.count + 1))
        all->incomplete = true;
    else if (try_hold(adoption->values))
        all->wholes.items[all->wholes.count++] = ad_buffer_view(adoption->values);
}

/* The visits come after the walk, since dropping a view may take the lock. */
ad_status ad_adoptions_visit_gained(ad_status (*visit)(ad_view whole, int holders))
{
    gained_list all = {0};
    pthread_mutex_lock(&lock);
    twalk_r(index_root, note_if_gained, &all);
    pthread_mutex_unlock(&lock);
    ad_status status = all.incomplete ? ad_fail_memory() : AD_OK;
    for (size_t k = 0; k < all.wholes.count; k++) {
        AD_SCOPED_VIEW whole = all.wholes.items[k];
        if (status == AD_OK)
            status = visit(whole, ad_adoption_holders(whole.buffer));
    }
    free(all.wholes.items);
    return status;
}
