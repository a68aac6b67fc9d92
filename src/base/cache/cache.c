/* The entries of a cache form a digital search tree: every node holds a key, and at depth d the
 * search for another key goes to the child named by that key's digit d. Keys are hashes, so the
 * tree is balanced without rotations: 1,000 entries lie about five levels deep. An addition only
 * sets one empty link, so a tree from which nothing is evicted can be searched without the lock. */
#include "base/cache/cache.h"

#include "base/lock.h"

enum {
    RADIX = 1 << AD_CACHE_DIGIT_BITS
};

/* Caches come and go, but a lock that a fork waits for must last as long as the process. */
AD_GLOBAL_LOCK(lock);

/* Returns the entry with this key, or NULL, and gives the link where it is or belongs. Keys that
 * agree in all of their low word end up in a chain of first children. */
static ad_cache_entry *search(ad_cache *cache, ad_hash key, ad_cache_link **link)
{
    *link = &cache->root;
    for (uint64_t digits = key.low;; digits /= RADIX) {
        ad_cache_entry *entry = **link;
        if (!entry || (entry->key.low == key.low && entry->key.high == key.high))
            return entry;
        *link = &entry->children[digits % RADIX];
    }
}

/* Unlinks some leaf of the subtree, which must not be empty, and returns it. */
static ad_cache_entry *take_leaf(ad_cache_link *link)
{
    ad_cache_entry *entry = *link;
    for (int digit = 0; digit < RADIX; digit++)
        if (entry->children[digit])
            return take_leaf(&entry->children[digit]);
    *link = NULL;
    return entry;
}

/* Every key below an entry has the digits that lead to it, so any leaf can take its place. */
static void remove_from_tree(ad_cache *cache, const ad_cache_entry *entry)
{
    ad_cache_link *link;
    search(cache, entry->key, &link);
    ad_cache_entry *leaf = take_leaf(link);
    if (leaf == entry)
        return;
    for (int digit = 0; digit < RADIX; digit++)
        leaf->children[digit] = entry->children[digit];
    *link = leaf;
}

static void remove_from_idle_list(ad_cache *cache, ad_cache_entry *entry)
{
    TAILQ_REMOVE(&cache->idle, entry, neighbours);
    cache->idle_count--;
}

/* The caller holds the lock. The entry may be NULL. */
static ad_cache_entry *take_reference(ad_cache_entry *entry)
{
    if (entry && atomic_fetch_add(&entry->references, 1) == 0)
        remove_from_idle_list(entry->cache, entry);
    return entry;
}

/* Removes and returns the least recently used entry, or NULL if there is room for one more. */
static ad_cache_entry *evict(ad_cache *cache)
{
    pthread_mutex_lock(&lock);
    ad_cache_entry *entry = cache->idle_count >= cache->capacity ? TAILQ_FIRST(&cache->idle) : NULL;
    if (entry) {
        remove_from_idle_list(cache, entry);
        remove_from_tree(cache, entry);
    }
    pthread_mutex_unlock(&lock);
    return entry;
}

void *ad_cache_find(ad_cache *cache, ad_hash key)
{
    ad_cache_link *link;
    if (!cache->capacity)
        return search(cache, key, &link);
    pthread_mutex_lock(&lock);
    ad_cache_entry *found = take_reference(search(cache, key, &link));
    pthread_mutex_unlock(&lock);
    return found;
}

void *ad_cache_add(ad_cache *cache, ad_hash key, ad_cache_entry *entry,
                   ad_cache_destructor *destroy)
{
    *entry = (ad_cache_entry){.key = key, .cache = cache, .references = 1};
    ad_cache_link *link;
    pthread_mutex_lock(&lock);
    ad_cache_entry *rival = take_reference(search(cache, key, &link));
    if (!rival)
        *link = entry;
    pthread_mutex_unlock(&lock);
    if (rival) {
        destroy(entry);
        return rival;
    }
    for (ad_cache_entry *evicted = evict(cache); evicted; evicted = evict(cache))
        destroy(evicted);
    return entry;
}

void ad_cache_retain(ad_cache_entry *entry)
{
    atomic_fetch_add(&entry->references, 1);
}

void ad_cache_release(ad_cache_entry *entry)
{
    ad_cache *cache = entry->cache;
    if (!cache->capacity)
        return;
    /* Only the last reference needs the lock. */
    for (size_t count = entry->references; count > 1;)
        if (atomic_compare_exchange_weak(&entry->references, &count, count - 1))
            return;
    pthread_mutex_lock(&lock);
    if (atomic_fetch_sub(&entry->references, 1) == 1) {
        if (cache->idle_count == 0)
            TAILQ_INIT(&cache->idle);
        TAILQ_INSERT_TAIL(&cache->idle, entry, neighbours);
        cache->idle_count++;
    }
    pthread_mutex_unlock(&lock);
}

void ad_cache_clear(ad_cache *cache, ad_cache_destructor *destroy)
{
    while (cache->root)
        destroy(take_leaf(&cache->root));
    *cache = (ad_cache){.capacity = cache->capacity};
}
