/* The copies of a loop's state: a stack of snapshots, and the working copies. Steps write a
 * new copy rather than change one, so taking or using a snapshot moves no data unless it is
 * spilled. The oldest snapshots, which are used least, are the ones that are. */
#ifndef AD_LIBRARY_CHECKPOINT_STATE_POOL_H
#define AD_LIBRARY_CHECKPOINT_STATE_POOL_H

#include "base/memory.h"
#include "view/view.h"

#include <adtape/checkpoint.h>

typedef struct ad_loop_state {
    int64_t position; /* the steps before it */
    bool stacked;
    struct ad_loop_state *next_made, *next_spare;
    double *scalars; /* then the cost so far */
    ad_view *views;  /* dense and transient; NULL if it is spilled */
    void **spilled;  /* or else their bytes */
} ad_loop_state;

typedef struct ad_state_pool {
    size_t n, count;
    const ad_view *models; /* borrowed */
    int64_t snapshots;     /* that the stack may hold */
    int64_t spills;        /* among those */
    AD_VECTOR(ad_loop_state *) stack;
    ad_loop_state *made;  /* all that are not spilled */
    ad_loop_state *spare; /* among those */
    ad_loop_state *spare_spilled;
} ad_state_pool;

/* Sets `snapshots` and `spills` from the budgets, or refuses them. */
ad_status ad_state_pool_plan(ad_state_pool *pool, const ad_checkpoint_spec *spec);

/* A working copy with any contents. */
ad_status ad_state_pool_take(ad_state_pool *pool, ad_loop_state **result);

/* Ends the use of a working copy. One that is on the stack stays there. NULL is ignored. */
void ad_state_pool_give(ad_state_pool *pool, ad_loop_state *state);

/* The state remains a working copy, which must no longer change. */
ad_status ad_snapshot_push(ad_state_pool *pool, ad_loop_state *state);

/* The newest snapshot, as a working copy that must not change. */
ad_status ad_snapshot_top(ad_state_pool *pool, ad_loop_state **state);

/* Drops the newest snapshot. If it is `in_use`, that must still be given back. */
void ad_snapshot_pop(ad_state_pool *pool, const ad_loop_state *in_use);

/* Frees all memory but that of the oldest `kept` snapshots. */
void ad_state_pool_trim(ad_state_pool *pool, size_t kept);

#endif
