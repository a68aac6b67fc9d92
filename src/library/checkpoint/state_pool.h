/* The memory for copies of the state of a checkpointed loop (run.h): a stack of snapshots, and the
 * *working copies* that steps read and write.
 *
 * A step writes a new copy and leaves the old one unchanged. So a working copy can itself be a
 * snapshot, and taking or using one moves no data. The exception is a *spilled* snapshot, which
 * lies in host memory to save the GPU's. The oldest snapshots are the ones spilled, since they are
 * used least. */
#ifndef AD_LIBRARY_CHECKPOINT_STATE_POOL_H
#define AD_LIBRARY_CHECKPOINT_STATE_POOL_H

#include "base/memory.h"
#include "view/view.h"

#include <adtape/checkpoint.h>

/* One copy of the state. */
typedef struct ad_state_copy {
    int64_t position;                             /* how many steps lead to it */
    bool stacked;                                 /* it is a snapshot on the stack */
    struct ad_state_copy *next_made, *next_spare; /* on the pool's lists `made` and `spare` */
    double *scalars;                              /* n scalars, and then the cost so far */
    ad_view *views; /* dense temporaries; NULL if the copy is spilled */
    void **spilled; /* if it is, the bytes of each view, in pinned host memory */
} ad_state_copy;

/* All copies of one loop's state. */
typedef struct ad_state_pool {
    size_t n, count;                  /* the numbers of scalars and of views in the state */
    const ad_view *prototypes;        /* the user's views, whose shapes the copies have; borrowed */
    int64_t snapshots;                /* the most that the stack may hold */
    int64_t spills;                   /* how many of those are spilled */
    AD_VECTOR(ad_state_copy *) stack; /* the snapshots, the oldest first */
    ad_state_copy *made;              /* a list of all copies that are not spilled */
    ad_state_copy *spare;             /* a list of those of them that are not in use */
    ad_state_copy *spare_spilled;     /* a list of the spilled copies that are not in use */
} ad_state_pool;

/* Sets the pool's `snapshots` and `spills` from the spec's budgets, or refuses budgets that are too
 * small. */
ad_status ad_state_pool_plan(ad_state_pool *pool, const ad_checkpoint_spec *spec);

/* Takes a working copy from the pool. Its contents are arbitrary. */
ad_status ad_state_pool_take(ad_state_pool *pool, ad_state_copy **result);

/* Gives a working copy back. One that is a snapshot stays on the stack. NULL is ignored. */
void ad_state_pool_give(ad_state_pool *pool, ad_state_copy *state);

/* Takes a snapshot of a working copy. The caller may go on reading that copy, but not write it. */
ad_status ad_snapshot_push(ad_state_pool *pool, ad_state_copy *state);

/* Gives the newest snapshot as a working copy, which must not be written. */
ad_status ad_snapshot_top(ad_state_pool *pool, ad_state_copy **state);

/* Takes the newest snapshot off the stack. If it is the working copy `in_use`, the caller must
 * still give that back. */
void ad_snapshot_pop(ad_state_pool *pool, const ad_state_copy *in_use);

/* Frees all copies except the oldest `kept` snapshots. */
void ad_state_pool_trim(ad_state_pool *pool, size_t kept);

#endif
