/* The in-memory cache of things that are costly to make: analysed loops, plans, a model's programs
 * and loaded CUDA kernels. It is thread-safe and may be inherited across a fork.
 *
 * Entries are found by a 128-bit hash, which is taken to be unique, and are reference-counted. An
 * entry with a reference is in use, and is never evicted. One without is idle. Adding an entry
 * evicts the least recently used idle ones beyond the capacity. Nothing else evicts, so an entry
 * is never destroyed by a thread that only releases it.
 *
 * A cached struct begins with an ad_cache_entry, so the cache allocates nothing and cannot fail:
 *
 *     thing *found = ad_cache_find(&things, key);
 *     if (!found)
 *         found = ad_cache_add(&things, &policy, key, &make_thing()->entry);
 *     use(found);
 *     ad_cache_release(&found->entry);
 *
 * No lock is held while a thing is made or destroyed, so either may use any cache. */
#ifndef AD_BASE_CACHE_CACHE_H
#define AD_BASE_CACHE_CACHE_H

#include "base/cache/hash.h"

enum {
    AD_CACHE_DIGIT_BITS = 2 /* of a key, that choose the child at each level of the search tree */
};

/* The cache's part of a cached struct, of which it must be the first member. ad_cache_add fills it
 * in. Whoever has a reference may read the key; the rest is private. */
typedef struct ad_cache_entry {
    ad_hash key;
    struct ad_cache_entry *children[1 << AD_CACHE_DIGIT_BITS];
    struct ad_cache *cache;
    size_t references;
    struct ad_cache_entry *newer, *older; /* its neighbours in the list of idle entries */
} ad_cache_entry;

/* All-zero bytes are an empty cache. It must not move while it has entries. */
typedef struct ad_cache {
    ad_cache_entry *root;
    ad_cache_entry *newest, *oldest; /* the ends of the list of idle entries */
    size_t idle_count;
} ad_cache;

/* Frees a cached struct, which the cache has already forgotten. */
typedef void ad_cache_destructor(void *entry);

/* How many entries a cache keeps, and how it disposes of the others. */
typedef struct ad_cache_policy {
    /* After an addition, the new entry and the idle ones number at most this. At least 1. */
    size_t capacity;
    ad_cache_destructor *destroy;
    /* The last two are optional, and serve entries whose eviction needs a wait. An addition that
     * must evict takes `extra_evictions` more entries than it has to, and calls `before_evicting`
     * once before it destroys them. */
    size_t extra_evictions;
    void (*before_evicting)(void);
} ad_cache_policy;

/* Returns a new reference to the struct that has this key, or NULL if there is none. */
void *ad_cache_find(ad_cache *cache, ad_hash key);

/* Takes ownership of the struct that begins with `entry`, and returns a new reference to the one
 * that is cached under the key. If another thread added the key first, that is the other thread's
 * struct, and this one is destroyed. */
void *ad_cache_add(ad_cache *cache, const ad_cache_policy *policy, ad_hash key,
                   ad_cache_entry *entry);

/* Adds a reference to an entry to which the caller already has one. */
void ad_cache_retain(ad_cache_entry *entry);

/* Drops a reference. The entry stays in the cache. */
void ad_cache_release(ad_cache_entry *entry);

/* Destroys all entries. None may be in use, and no other thread may be using the cache. */
void ad_cache_clear(ad_cache *cache, ad_cache_destructor *destroy);

#endif
