/* A checkpointed loop, from its first step to its last sweep.
 *
 * The loop runs its steps unrecorded, and takes the snapshots that the schedule wants first.
 * Its last step, if that is known beforehand, is recorded on a tape of the loop's own. A sweep
 * then takes the steps from last to first: it advances from the newest snapshot to the step,
 * records it, and sweeps that recording. Each step so recorded must arrive at the state from
 * which the one after it was, so the slopes are those of one unbroken path to the result. */
#ifndef AD_LIBRARY_CHECKPOINT_RUN_H
#define AD_LIBRARY_CHECKPOINT_RUN_H

#include "library/checkpoint/captured_views.h"
#include "library/checkpoint/state_pool.h"
#include "ops/draw_key.h"

typedef struct ad_run {
    ad_checkpoint_spec spec; /* with the run's own name, and its own `user` if that is copied */
    size_t n, count;
    ad_real *initial;   /* the scalars before the loop */
    ad_view *views;     /* the user's, flat; held */
    int *tangents;      /* that each had before */
    ad_state_use *uses; /* of each, by the steps of the loop itself */
    ad_state_pool pool;
    ad_captured_views captured;
    const ad_tape *parent; /* the recording that holds the node, or NULL */
    bool differentiated;   /* by that recording, or by the one of an enclosing loop */
    bool began_steep;      /* a view was steep before the loop: see kernel/reverse/steep.h */
    bool became_steep;     /* a step has met a root at its branch point */
    ad_draw_key key;       /* of the draws, with which every call of the step begins */

    int64_t steps;       /* the limit, until a step has stopped the loop */
    bool stopped;        /* by its last step */
    bool sweeping;       /* the loop itself has ended */
    int64_t done, total; /* for the progress callback */

    /* What a step is given. */
    ad_real *scalars; /* then the cost so far */
    ad_view *lent;    /* its views, then the next ones */
    ad_view **handles;

    /* One step's recording. */
    ad_tape *tape;
    ad_loop_state *from, *to; /* NULL while the tape is empty */
    ad_real *inputs;
    ad_real *results; /* the scalars, the cost so far, and the tape's last node */
    /* Two for each view that has one: a step's seeds, and its slopes, in turn. Where it can be,
     * the one for the last step's seeds is the user's own. */
    ad_view *adjoints;

    /* The state after the loop. */
    double *final_scalars;
    ad_saved_values **final_views;
} ad_run;

/* Copies what it needs, and allocates no state yet. */
ad_status ad_run_new(const ad_real *scalars, size_t n, ad_view *const *views, size_t count,
                     const ad_checkpoint_spec *spec, ad_run **result);
void ad_run_free(void *data);

/* Where view v of the state after `position` steps has its adjoint. */
static inline ad_view *ad_run_adjoint(const ad_run *run, size_t v, int64_t position)
{
    return &run->adjoints[2 * v + (size_t)((run->steps - position) & 1)];
}

/* Makes the adjoints that are missing, and frees them. */
ad_status ad_run_make_adjoints(ad_run *run);
void ad_run_drop_adjoints(ad_run *run);

/* The calls of the step that a sweep would make from the oldest `depth` snapshots. */
int64_t ad_run_count_repeats(const ad_run *run, size_t depth);

/* The next four need the recording paused, and the thread without a witness. */

/* Replaces a working copy by the one after a step, and keeps no recording of it. */
ad_status ad_run_advance(ad_run *run, ad_loop_state **state);

/* Advances the working copy of the newest snapshot to `position`, or until a step stops the
 * loop, and takes the snapshots that are best for reversing the step from there. */
ad_status ad_run_advance_to(ad_run *run, ad_loop_state **state, int64_t position);

/* Records the step from a working copy, and sets `from` and `to`. */
ad_status ad_run_record(ad_run *run, ad_loop_state *from);

/* Empties the tape. The two working copies stay the caller's. */
void ad_run_clear_tape(ad_run *run);

ad_status ad_run_fail_to_repeat(const ad_run *run, int64_t step, const char *what);

ad_status ad_run_pull_back(const ad_call *call, const ad_tape *tape, double *adjoints);

#endif
