/* A random draw is a function of its own number and of a key: a seed and an item. A batch gives
 * each item its key. Code that runs on the tape takes it from the calling thread. */
#ifndef AD_OPS_DRAW_KEY_H
#define AD_OPS_DRAW_KEY_H

#include <stdbool.h>
#include <stdint.h>

/* The key of the draws that a thread makes. */
typedef struct ad_draw_key {
    uint64_t seed;
    int64_t item;
    /* While a model has set the key, this is the model's tape. The model could not replay draws on
     * any other. */
    const struct ad_tape *model_tape;
    bool unknown; /* the thread is in an external function, which is not told its item */
} ad_draw_key;

/* The calling thread's key. */
extern _Thread_local ad_draw_key ad_thread_draw_key;

/* Sets the thread's key. It is the cleanup function of AD_SCOPED_DRAW_KEY. */
static inline void ad_draw_key_restore(const ad_draw_key *saved)
{
    ad_thread_draw_key = *saved;
}

/* The thread gets its present key back at the end of the scope. */
#define AD_SCOPED_DRAW_KEY                                                                         \
    __attribute__((cleanup(ad_draw_key_restore), unused)) const ad_draw_key saved_key_ =           \
        ad_thread_draw_key

#endif
