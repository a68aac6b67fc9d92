/* The list of tapes through which a worker finds the recording that it reads from: see
 * worker_tags.h. */
#include "tape/worker_tags.h"

#include "base/lock.h"

AD_GLOBAL_LOCK(lock);
static ad_tape *tapes;    /* all that the user has begun and not freed */
static uint32_t last_tag; /* the latest that was given out; the lock guards it and the list */
static _Thread_local uint32_t own_tag; /* that this thread's results carry, or 0 */

void ad_worker_tags_register(ad_tape *tape)
{
    atomic_store_explicit(&tape->thread, pthread_self(), memory_order_relaxed);
    atomic_store_explicit(&tape->tag, 0, memory_order_relaxed);
    if (tape->listed)
        return;
    tape->listed = true;
    pthread_mutex_lock(&lock);
    tape->next_listed = tapes;
    if (tapes)
        tapes->listed_link = &tape->next_listed;
    tape->listed_link = &tapes;
    tapes = tape;
    pthread_mutex_unlock(&lock);
}

void ad_worker_tags_unregister(ad_tape *tape)
{
    if (!tape->listed)
        return;
    pthread_mutex_lock(&lock);
    *tape->listed_link = tape->next_listed;
    if (tape->next_listed)
        tape->next_listed->listed_link = tape->listed_link;
    pthread_mutex_unlock(&lock);
}

static bool is_open_on(const ad_tape *tape, pthread_t thread)
{
    return atomic_load(&tape->owner) && pthread_equal(atomic_load(&tape->thread), thread);
}

/* Whether this thread has a recording open. The library may have paused it, so it need not be
 * current. */
static bool has_own_recording(void)
{
    const ad_tape *tape = tapes;
    while (tape && !is_open_on(tape, pthread_self()))
        tape = tape->next_listed;
    return tape != NULL;
}

/* The only thread that has recordings open, or else `fallback`. */
static pthread_t only_recorder(pthread_t fallback)
{
    const ad_tape *first = NULL;
    for (const ad_tape *tape = tapes; tape; tape = tape->next_listed) {
        if (!atomic_load(&tape->owner))
            continue;
        if (first && !is_open_on(tape, atomic_load(&first->thread)))
            return fallback;
        first = tape;
    }
    return first ? atomic_load(&first->thread) : fallback;
}

void ad_worker_inherit(uint32_t tag)
{
    own_tag = AD_MAX(own_tag, tag);
}

/* Nested recordings share one tag, since any of them may get the results. */
void ad_worker_serve(pthread_t thread)
{
    if (pthread_equal(thread, pthread_self()))
        return;
    pthread_mutex_lock(&lock);
    thread = only_recorder(thread);
    uint32_t tag = 0;
    for (const ad_tape *tape = tapes; tape && !tag; tape = tape->next_listed)
        tag = is_open_on(tape, thread) ? atomic_load(&tape->tag) : 0;
    for (ad_tape *tape = has_own_recording() ? NULL : tapes; tape; tape = tape->next_listed) {
        if (!is_open_on(tape, thread))
            continue;
        if (!tag)
            tag = last_tag = last_tag % (uint32_t)(AD_FIRST_WORKER_ID - 1) + 1;
        atomic_store(&tape->tag, tag);
        own_tag = tag;
    }
    pthread_mutex_unlock(&lock);
}

uint32_t ad_worker_tag(void)
{
    if (!own_tag || ad_tape_current())
        return 0;
    pthread_mutex_lock(&lock);
    const ad_tape *tape = has_own_recording() ? NULL : tapes;
    while (tape && !(atomic_load(&tape->owner) && atomic_load(&tape->tag) == own_tag))
        tape = tape->next_listed;
    pthread_mutex_unlock(&lock);
    own_tag = tape ? own_tag : 0;
    return own_tag;
}

ad_status ad_worker_refuse(uint32_t tag, const char *what)
{
    const ad_tape *tape = tag ? ad_tape_current() : NULL;
    while (tape && atomic_load(&tape->tag) != tag)
        tape = tape->parent ? tape->parent : tape->outer;
    if (!tape)
        return AD_OK;
    return ad_fail(AD_ERROR_STATE,
                   "%s comes from another thread, which used this recording's values but cannot "
                   "record on it; do that work on this thread, as by ad_parallel_for, or let the "
                   "other read through ad_view_passive",
                   what);
}
