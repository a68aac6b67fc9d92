/* Keeps analysed parallel loops (cache.h) in the bounded cache of base/cache, and hashes views for
 * their keys. */
#include "kernel/cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static void destroy(void *entry)
{
    ad_cached_loop *loop = entry;
    for (size_t v = 0; v < loop->view_count; v++) {
        ad_launch_plan_free(&loop->uses[v].duplicate_check);
        free(loop->uses[v].reads.items);
    }
    ad_launch_plan_free(&loop->plan);
    ad_body_free(&loop->body);
    free(loop);
}

/* A loop takes one entry, its reverse another, and each fusion one more, so this holds the loops of
 * a large application. Those on a tape are in use and do not count. An evicted loop is analysed
 * again, but usually finds its compiled code, which is cached separately. */
static ad_cache loops = {.capacity = 512};

void ad_cached_loop_release(ad_cached_loop **variable)
{
    if (*variable)
        ad_cache_release(&(*variable)->entry);
}

ad_status ad_cached_loop_get(ad_hash key, size_t view_count, ad_loop_writer *write,
                             const void *context, ad_cached_loop **result)
{
    *result = ad_cache_find(&loops, key);
    if (*result)
        return AD_OK;
    ad_cached_loop *loop = calloc(1, sizeof *loop + view_count * sizeof *loop->uses);
    if (!loop)
        return ad_fail_memory();
    loop->view_count = view_count;
    const ad_status status = write(loop, context);
    if (status == AD_OK)
        *result = ad_cache_add(&loops, key, &loop->entry, destroy);
    else
        destroy(loop);
    return status;
}

bool ad_buffers_may_share(const ad_buffer *a, const ad_buffer *b)
{
    return a == b || ((uintptr_t)a->data < (uintptr_t)b->data + b->bytes &&
                      (uintptr_t)b->data < (uintptr_t)a->data + a->bytes);
}

ad_status ad_loop_key_add_views(ad_hash *key, const ad_view *views, size_t count)
{
    const ad_space space = count ? views[0].spec.space : AD_HOST;
    uint64_t target;
    AD_TRY(ad_executor_of(space)->target(&target));
    *key = ad_hash_add(*key, (uint64_t[]){space, target}, 2 * sizeof target);
    for (size_t v = 0; v < count; v++) {
        const ad_view *view = &views[v], whole = ad_buffer_view(view->buffer);
        const size_t rank = (size_t)view->spec.rank;
        const int extras = (view->buffer->adjoint != NULL) + 2 * (view->buffer->unrounded != NULL);
        /* ad_hash_add would hash twice. With the key among the words, once is enough. */
        uint64_t words[4 + 2 * AD_MAX_RANK];
        words[0] = key->low;
        words[1] = key->high;
        words[2] = (uint64_t)view->spec.type << 3 | (uint64_t)extras << 1 | view->spec.adjoint;
        words[3] = (uint64_t)ad_view_size(&whole);
        for (size_t d = 0; d < rank; d++) {
            words[4 + 2 * d] = (uint64_t)view->spec.extents[d];
            words[5 + 2 * d] = (uint64_t)view->spec.strides[d];
        }
        const XXH128_hash_t hash = XXH3_128bits(words, (4 + 2 * rank) * sizeof *words);
        *key = (ad_hash){.high = hash.high64, .low = hash.low64};
        /* For each earlier view that may alias this one, add the distance between them in bytes. */
        for (size_t earlier = 0; earlier < v; earlier++) {
            const ad_view *other = &views[earlier];
            if (!ad_buffers_may_share(view->buffer, other->buffer))
                continue;
            const int64_t relation[] = {(int64_t)earlier, view->buffer == other->buffer,
                                        view->buffer->data - other->buffer->data +
                                            view->offset * (int64_t)ad_type_size(view->spec.type) -
                                            other->offset *
                                                (int64_t)ad_type_size(other->spec.type)};
            *key = ad_hash_add(*key, relation, sizeof relation);
        }
    }
    return AD_OK;
}
