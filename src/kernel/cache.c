/* Keys are 128-bit hashes, which are taken to be unique. Each set keeps its newest loops. */
#include "kernel/cache.h"

#include "base/lock.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    SETS = 128,
    WAYS = 4
};

AD_GLOBAL_LOCK(lock);
static ad_cached_loop *sets[SETS][WAYS];

void ad_cached_loop_release(ad_cached_loop **variable)
{
    ad_cached_loop *loop = *variable;
    if (!loop || atomic_fetch_sub(&loop->references, 1) > 1)
        return;
    for (size_t v = 0; v < loop->view_count; v++) {
        ad_launch_plan_free(&loop->uses[v].duplicate_check);
        free(loop->uses[v].reads.items);
    }
    ad_launch_plan_free(&loop->plan);
    ad_body_free(&loop->body);
    free(loop);
}

/* Puts the loop first in its set, and returns the one that falls out. The lock is held. */
static ad_cached_loop *promote(ad_cached_loop **set, ad_cached_loop *loop)
{
    ad_cached_loop *moved = loop;
    atomic_fetch_add(&loop->references, 1);
    for (int way = 0; way < WAYS && (way == 0 || moved != loop); way++) {
        ad_cached_loop *const next = set[way];
        set[way] = moved;
        moved = next;
    }
    return moved == loop ? NULL : moved;
}

ad_status ad_cached_loop_get(ad_loop_key key, size_t view_count, ad_loop_writer *write,
                             const void *context, ad_cached_loop **result)
{
    ad_cached_loop **set = sets[key.low % SETS];
    *result = NULL;
    pthread_mutex_lock(&lock);
    for (int way = 0; way < WAYS && !*result; way++)
        if (set[way] && set[way]->key.low == key.low && set[way]->key.high == key.high)
            promote(set, *result = set[way]);
    pthread_mutex_unlock(&lock);
    if (*result)
        return AD_OK;

    ad_cached_loop *loop = calloc(1, sizeof *loop + view_count * sizeof *loop->uses);
    if (!loop)
        return ad_fail_memory();
    atomic_init(&loop->references, 1);
    loop->key = key;
    loop->view_count = view_count;
    const ad_status status = write(loop, context);
    if (status == AD_OK) {
        pthread_mutex_lock(&lock);
        loop = promote(set, *result = loop);
        pthread_mutex_unlock(&lock);
    }
    ad_cached_loop_release(&loop);
    return status;
}

static ad_loop_key hash_of(const void *bytes, size_t size)
{
    const XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (ad_loop_key){hash.low64, hash.high64};
}

ad_loop_key ad_loop_key_add(ad_loop_key key, const void *bytes, size_t size)
{
    const ad_loop_key both[] = {key, hash_of(bytes, size)};
    return hash_of(both, sizeof both);
}

bool ad_buffers_may_share(const ad_buffer *a, const ad_buffer *b)
{
    return a == b || ((uintptr_t)a->data < (uintptr_t)b->data + b->bytes &&
                      (uintptr_t)b->data < (uintptr_t)a->data + a->bytes);
}

ad_status ad_loop_key_add_views(ad_loop_key *key, const ad_view *views, size_t count)
{
    const ad_space space = count ? views[0].spec.space : AD_HOST;
    uint64_t target;
    AD_TRY(ad_executor_of(space)->target(&target));
    *key = ad_loop_key_add(*key, (uint64_t[]){space, target}, 2 * sizeof target);
    for (size_t v = 0; v < count; v++) {
        const ad_view *view = &views[v], whole = ad_buffer_view(view->buffer);
        const size_t rank = (size_t)view->spec.rank;
        const int extras = (view->buffer->adjoint != NULL) + 2 * (view->buffer->unrounded != NULL);
        /* With the key among the words, a view takes one hash and not two. */
        uint64_t words[4 + 2 * AD_MAX_RANK];
        words[0] = key->low;
        words[1] = key->high;
        words[2] = (uint64_t)view->spec.type << 3 | (uint64_t)extras << 1 | view->spec.adjoint;
        words[3] = (uint64_t)ad_view_size(&whole);
        for (size_t d = 0; d < rank; d++) {
            words[4 + 2 * d] = (uint64_t)view->spec.extents[d];
            words[5 + 2 * d] = (uint64_t)view->spec.strides[d];
        }
        *key = hash_of(words, (4 + 2 * rank) * sizeof *words);
        for (size_t earlier = 0; earlier < v; earlier++) {
            const ad_view *other = &views[earlier];
            if (!ad_buffers_may_share(view->buffer, other->buffer))
                continue;
            const int64_t relation[] = {(int64_t)earlier, view->buffer == other->buffer,
                                        view->buffer->data - other->buffer->data +
                                            view->offset * (int64_t)ad_type_size(view->spec.type) -
                                            other->offset *
                                                (int64_t)ad_type_size(other->spec.type)};
            *key = ad_loop_key_add(*key, relation, sizeof relation);
        }
    }
    return AD_OK;
}
