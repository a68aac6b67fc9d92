/* The copies of a loop's state: a stack of snapshots, and the working copies. Steps write a
 * new copy rather than change one, so taking or using a snapshot moves no data unless it is
 * spilled. The oldest snapshots, which are used least, are the ones that are. */
#ifndef AD_LIBRARY_CHECKPOINT_STATE_POOL_H
#define AD_LIBRARY_CHECKPOINT_STATE_POOL_H

#include "base/memory.h"
#include "view/view.h"

#include <adtape/checkpoint.h>

typedef struct ad_state {
    int64_t position; /* the steps before it */
    bool stacked;
    struct ad_state *next_made, *next_spare;
    double *scalars; /* then the cost so far */
    ad_view *views;  /* dense and transient; NULL if it is spilled */
    void **spilled;  /* or else their bytes */
} ad_state;

typedef struct ad_store {
    size_t n, count;
    const ad_view *models; /* borrowed */
    int64_t snapshots;     /* that the stack may hold */
    int64_t spills;        /* among those */
    AD_VECTOR(ad_state *) stack;
    ad_state *made;  /* all that are not spilled */
    ad_state *spare; /* among those */
    ad_state *spare_spilled;
} ad_store;

/* Sets `snapshots` and `spills` from the budgets, or refuses them. */
ad_status ad_store_plan(ad_store *store, const ad_checkpoint_spec *spec);

/* A working copy with any contents. */
ad_status ad_store_take(ad_store *store, ad_state **result);

/* Ends the use of a working copy. One that is on the stack stays there. NULL is ignored. */
void ad_store_give(ad_store *store, ad_state *state);

/* The state remains a working copy, which must no longer change. */
ad_status ad_store_push(ad_store *store, ad_state *state);

/* The newest snapshot, as a working copy that must not change. */
ad_status ad_store_top(ad_store *store, ad_state **state);

/* Drops the newest snapshot. If it is `in_use`, that must still be given back. */
void ad_store_pop(ad_store *store, const ad_state *in_use);

/* Frees all memory but that of the oldest `kept` snapshots. */
void ad_store_trim(ad_store *store, size_t kept);

#endif
