/* The seed and the item of the draws that a thread records. */
#ifndef AD_OPS_DRAW_KEY_H
#define AD_OPS_DRAW_KEY_H

#include <stdbool.h>
#include <stdint.h>

typedef struct ad_draw_key {
    uint64_t seed;
    int64_t item;
    /* While a model chooses the key: its tape, the only one whose draws it can replay. */
    const struct ad_tape *model_tape;
    bool unknown; /* within an external function, which is not told whose item it serves */
} ad_draw_key;

extern _Thread_local ad_draw_key ad_thread_draw_key;

static inline void ad_draw_key_restore(const ad_draw_key *saved)
{
    ad_thread_draw_key = *saved;
}

/* The thread gets its present key back at the end of the scope. */
#define AD_SCOPED_DRAW_KEY                                                                         \
    __attribute__((cleanup(ad_draw_key_restore), unused)) const ad_draw_key saved_key_ =           \
        ad_thread_draw_key

#endif
