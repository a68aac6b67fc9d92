/* Process-wide mutexes that are safe across fork.
 *
 * A child process has only the thread that forked. If another thread held a mutex at that moment,
 * the child could never lock it. So these mutexes are registered, and a fork first acquires them
 * all. */
#ifndef AD_BASE_LOCK_H
#define AD_BASE_LOCK_H

#include <pthread.h>

/* A mutex in the list of those that a fork acquires. */
typedef struct ad_lock_entry {
    pthread_mutex_t *mutex;
    struct ad_lock_entry *next;
} ad_lock_entry;

/* Defines and registers a static pthread_mutex_t. Code that holds it must not fork. */
#define AD_GLOBAL_LOCK(name)                                                                       \
    static pthread_mutex_t name;                                                                   \
    __attribute__((constructor)) static void enlist_##name(void)                                   \
    {                                                                                              \
        static ad_lock_entry entry = {.mutex = &(name)};                                           \
        ad_lock_enlist(&entry);                                                                    \
    }                                                                                              \
    static pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER

/* Registers a mutex for the life of the process. It is not thread-safe, so call it only from
 * constructors, which run one at a time. */
void ad_lock_enlist(ad_lock_entry *entry);

#endif
