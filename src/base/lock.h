/* Locks that the whole process shares. A child must not inherit one from a thread that it lacks,
 * so a fork waits until it holds them all. */
#ifndef AD_BASE_LOCK_H
#define AD_BASE_LOCK_H

#include <pthread.h>

typedef struct ad_lock_entry {
    pthread_mutex_t *mutex;
    struct ad_lock_entry *next;
} ad_lock_entry;

/* Defines a static mutex. Code that holds it must not fork. */
#define AD_GLOBAL_LOCK(name)                                                                       \
    static pthread_mutex_t name;                                                                   \
    __attribute__((constructor)) static void enlist_##name(void)                                   \
    {                                                                                              \
        static ad_lock_entry entry = {.mutex = &(name)};                                           \
        ad_lock_enlist(&entry);                                                                    \
    }                                                                                              \
    static pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER

/* Only for constructors, which run one at a time. */
void ad_lock_enlist(ad_lock_entry *entry);

#endif
