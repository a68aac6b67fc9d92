/* The in-memory cache of things that are costly to make: analysed loops, plans, a model's programs
 * and loaded CUDA kernels. It is thread-safe and may be inherited across a fork.
 *
 * Entries are found by a 128-bit hash, which is taken to be unique, and are reference-counted. An
 * entry with a reference is in use, and is never evicted. One without is idle. Adding an entry
 * evicts the least recently used idle ones beyond the capacity. Nothing else evicts, so an entry
 * is never destroyed by a thread that only releases it.
 *
 * A cache without a capacity evicts nothing, so it need not count references. Finding and releasing
 * its entries takes no lock and writes no memory, however many threads do so at once.
 *
 * A cached struct begins with an ad_cache_entry, so the cache allocates nothing and cannot fail:
 *
 *     thing *found = ad_cache_find(&things, key);
 *     if (!found)
 *         found = ad_cache_add(&things, key, &make_thing()->entry, destroy);
 *     use(found);
 *     ad_cache_release(&found->entry);
 *
 * No lock is held while a thing is made or destroyed, so either may use any cache. */
#ifndef AD_BASE_CACHE_CACHE_H
#define AD_BASE_CACHE_CACHE_H

#include "base/cache/hash.h"

#include <stdatomic.h>
#include <sys/queue.h>

enum {
    AD_CACHE_DIGIT_BITS = 2 /* of a key, that choose the child at each level of the search tree */
};

/* An edge of the search tree. NULL if there is no entry at its end. */
typedef _Atomic(struct ad_cache_entry *) ad_cache_link;

/* The cache's part of a cached struct, of which it must be the first member. ad_cache_add fills it
 * in. Whoever has a reference may read the key; the rest is private. */
typedef struct ad_cache_entry {
    ad_hash key;
    ad_cache_link children[1 << AD_CACHE_DIGIT_BITS];
    struct ad_cache *cache;
    atomic_size_t references;
    TAILQ_ENTRY(ad_cache_entry) neighbours; /* in the list of idle entries */
} ad_cache_entry;

/* Its owner may set the capacity before the first use, and leaves the rest zero. It must not move
 * while it has entries. */
typedef struct ad_cache {
    /* After an addition, the new entry and the idle ones number at most this. 0 means no bound. */
    size_t capacity;
    ad_cache_link root;
    TAILQ_HEAD(, ad_cache_entry) idle; /* the least recently used first */
    size_t idle_count;
} ad_cache;

/* Frees a cached struct, which the cache has already forgotten. */
typedef void ad_cache_destructor(void *entry);

/* Returns a new reference to the struct that has this key, or NULL if there is none. */
void *ad_cache_find(ad_cache *cache, ad_hash key);

/* Takes ownership of the struct that begins with `entry`, and returns a new reference to the one
 * that is cached under the key. If another thread added the key first, that is the other thread's
 * struct, and this one is destroyed. Evicted ones are destroyed too. */
void *ad_cache_add(ad_cache *cache, ad_hash key, ad_cache_entry *entry,
                   ad_cache_destructor *destroy);

/* Adds a reference to an entry to which the caller already has one. */
void ad_cache_retain(ad_cache_entry *entry);

/* Drops a reference. The entry stays in the cache. */
void ad_cache_release(ad_cache_entry *entry);

/* Destroys all entries. None may be in use, and no other thread may be using the cache. */
void ad_cache_clear(ad_cache *cache, ad_cache_destructor *destroy);

#endif
