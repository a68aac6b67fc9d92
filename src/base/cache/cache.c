/* The entries of a cache form a digital search tree: every node holds a key, and at depth d the
 * search for another key goes to the child named by that key's digit d. Keys are hashes, so the
 * tree is balanced without rotations: 1,000 entries lie about five levels deep. */
#include "base/cache/cache.h"

#include "base/lock.h"
#include "base/macros.h"

enum {
    RADIX = 1 << AD_CACHE_DIGIT_BITS,
    /* Enough that threads in different caches seldom meet, and few enough for a fork to take. */
    LOCK_BITS = 4,
    CACHE_LINE = 64
};

/* Caches come and go, but a lock that a fork waits for must last as long as the process. So each
 * cache uses one of a fixed set of locks, chosen by its address. */
static struct {
    _Alignas(CACHE_LINE) pthread_mutex_t mutex;
    ad_lock_entry registration;
} locks[1 << LOCK_BITS];

__attribute__((constructor)) static void register_locks(void)
{
    for (size_t k = 0; k < AD_LENGTH(locks); k++) {
        pthread_mutex_init(&locks[k].mutex, NULL);
        locks[k].registration.mutex = &locks[k].mutex;
        ad_lock_enlist(&locks[k].registration);
    }
}

/* Locks the cache, and returns the mutex to unlock. The factor is that of Fibonacci hashing. */
static pthread_mutex_t *lock(const ad_cache *cache)
{
    const uint64_t scrambled = (uintptr_t)cache * UINT64_C(0x9e3779b97f4a7c15);
    pthread_mutex_t *mutex = &locks[scrambled >> (64 - LOCK_BITS)].mutex;
    pthread_mutex_lock(mutex);
    return mutex;
}

/* Returns the link to the entry with this key, or else the empty link where it belongs. Keys that
 * agree in all of their low word end up in a chain of first children. */
static ad_cache_entry **link_to(ad_cache *cache, ad_hash key)
{
    ad_cache_entry **link = &cache->root;
    uint64_t digits = key.low;
    while (*link && ((*link)->key.low != key.low || (*link)->key.high != key.high)) {
        link = &(*link)->children[digits % RADIX];
        digits /= RADIX;
    }
    return link;
}

/* Unlinks some leaf of the subtree, which must not be empty, and returns it. */
static ad_cache_entry *take_leaf(ad_cache_entry **link)
{
    for (int digit = 0; digit < RADIX;) {
        if ((*link)->children[digit]) {
            link = &(*link)->children[digit];
            digit = 0;
        } else {
            digit++;
        }
    }
    ad_cache_entry *leaf = *link;
    *link = NULL;
    return leaf;
}

/* Every key below an entry has the digits that lead to it, so any leaf can take its place. */
static void remove_from_tree(ad_cache *cache, ad_cache_entry *entry)
{
    ad_cache_entry **link = link_to(cache, entry->key);
    ad_cache_entry *leaf = take_leaf(link);
    if (leaf == entry)
        return;
    for (int digit = 0; digit < RADIX; digit++)
        leaf->children[digit] = entry->children[digit];
    *link = leaf;
}

static void add_to_idle_list(ad_cache *cache, ad_cache_entry *entry)
{
    entry->newer = NULL;
    entry->older = cache->newest;
    if (cache->newest)
        cache->newest->newer = entry;
    else
        cache->oldest = entry;
    cache->newest = entry;
    cache->idle_count++;
}

static void remove_from_idle_list(ad_cache *cache, const ad_cache_entry *entry)
{
    if (entry->newer)
        entry->newer->older = entry->older;
    else
        cache->newest = entry->older;
    if (entry->older)
        entry->older->newer = entry->newer;
    else
        cache->oldest = entry->newer;
    cache->idle_count--;
}

static void add_reference(ad_cache_entry *entry)
{
    if (entry->references == 0)
        remove_from_idle_list(entry->cache, entry);
    entry->references++;
}

/* Makes room for one entry. Returns the evicted ones, as a list that is linked by `older`. */
static ad_cache_entry *evict(ad_cache *cache, const ad_cache_policy *policy)
{
    if (cache->idle_count < policy->capacity)
        return NULL;
    ad_cache_entry *evicted = NULL;
    while (cache->oldest && cache->idle_count + policy->extra_evictions >= policy->capacity) {
        ad_cache_entry *entry = cache->oldest;
        remove_from_idle_list(cache, entry);
        remove_from_tree(cache, entry);
        entry->older = evicted;
        evicted = entry;
    }
    return evicted;
}

void *ad_cache_find(ad_cache *cache, ad_hash key)
{
    pthread_mutex_t *mutex = lock(cache);
    ad_cache_entry *found = *link_to(cache, key);
    if (found)
        add_reference(found);
    pthread_mutex_unlock(mutex);
    return found;
}

void *ad_cache_add(ad_cache *cache, const ad_cache_policy *policy, ad_hash key,
                   ad_cache_entry *entry)
{
    *entry = (ad_cache_entry){.key = key, .cache = cache, .references = 1};
    pthread_mutex_t *mutex = lock(cache);
    ad_cache_entry **link = link_to(cache, key);
    ad_cache_entry *rival = *link;
    if (rival) {
        add_reference(rival);
        pthread_mutex_unlock(mutex);
        policy->destroy(entry);
        return rival;
    }
    *link = entry;
    ad_cache_entry *evicted = evict(cache, policy);
    pthread_mutex_unlock(mutex);

    if (evicted && policy->before_evicting)
        policy->before_evicting();
    while (evicted) {
        ad_cache_entry *next = evicted->older;
        policy->destroy(evicted);
        evicted = next;
    }
    return entry;
}

void ad_cache_retain(ad_cache_entry *entry)
{
    pthread_mutex_t *mutex = lock(entry->cache);
    entry->references++;
    pthread_mutex_unlock(mutex);
}

void ad_cache_release(ad_cache_entry *entry)
{
    pthread_mutex_t *mutex = lock(entry->cache);
    entry->references--;
    if (entry->references == 0)
        add_to_idle_list(entry->cache, entry);
    pthread_mutex_unlock(mutex);
}

void ad_cache_clear(ad_cache *cache, ad_cache_destructor *destroy)
{
    while (cache->root)
        destroy(take_leaf(&cache->root));
    *cache = (ad_cache){0};
}
