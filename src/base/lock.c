/* The fork handlers that acquire and release the registered mutexes: see lock.h. */
#include "base/lock.h"

#include <stddef.h>

static ad_lock_entry *entries;

/* Unlocks the mutexes that come before `end` in the list, except for `skipped`. */
static void give_back(const ad_lock_entry *end, const ad_lock_entry *skipped)
{
    for (const ad_lock_entry *entry = entries; entry != end; entry = entry->next)
        if (entry != skipped)
            pthread_mutex_unlock(entry->mutex);
}

/* Acquires all the mutexes. It blocks on one only while it holds no other, and merely tries the
 * rest. So it cannot deadlock, in whatever order other code nests them. */
static void take_all(void)
{
    for (const ad_lock_entry *first = entries; first;) {
        pthread_mutex_lock(first->mutex);
        const ad_lock_entry *busy = entries;
        while (busy && (busy == first || pthread_mutex_trylock(busy->mutex) == 0))
            busy = busy->next;
        if (busy) {
            give_back(busy, first);
            pthread_mutex_unlock(first->mutex);
        }
        first = busy;
    }
}

static void give_all(void)
{
    give_back(NULL, NULL);
}

void ad_lock_enlist(ad_lock_entry *entry)
{
    entry->next = entries;
    entries = entry;
    if (!entry->next)
        pthread_atfork(take_all, give_all, give_all);
}
