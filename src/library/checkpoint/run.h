/* A *run* is one checkpointed loop, from its first step to its last sweep. Read this first.
 *
 * A plain recording of n steps needs memory for all of them. A run records one step at a time.
 * Going forward, it takes its steps unrecorded, and keeps a few *snapshots* of the state, where
 * schedule.h says. Its last step, if it knows which that is, is recorded on a *child tape*: one of
 * the run's own, whose `parent` is the tape that holds the run's node. A sweep then takes the steps
 * from last to first. For each, it advances unrecorded from the newest snapshot to the state before
 * the step, records the step, and sweeps that recording.
 *
 * Each step that is recorded again must arrive at the state from which the step after it was
 * recorded. So the derivatives are those of one unbroken path to the result, or the sweep fails.
 *
 *   checkpoint.c      the public call: checks, the forward pass, and the node
 *   step.c            one call of the user's step, recorded or not
 *   reverse.c         the sweep
 *   state_pool.h      the memory of snapshots and working copies
 *   captured_views.h  the views that steps use besides their state
 *   compare.h         the comparison of two states */
#ifndef AD_LIBRARY_CHECKPOINT_RUN_H
#define AD_LIBRARY_CHECKPOINT_RUN_H

#include "library/checkpoint/captured_views.h"
#include "library/checkpoint/state_pool.h"
#include "ops/draw_key.h"

/* The data of a checkpointed loop's node. */
typedef struct ad_run {
    ad_checkpoint_spec spec;    /* with the run's own name, and its own `user` if that is copied */
    size_t n, count;            /* the numbers of scalars and of views in the state */
    ad_real *initial;           /* the scalars before the loop */
    ad_view *views;             /* the user's views of the state, flat and held: see view/view.h */
    int *tangents;              /* how many tangents each had before it was flattened */
    ad_state_use *uses;         /* whether the forward steps wrote each one's `next` */
    ad_state_pool pool;         /* the snapshots and working copies of the state */
    ad_captured_views captured; /* the other views that the steps use */
    const ad_tape *parent;      /* the recording that holds the node, or NULL */
    bool differentiated; /* that recording, or the one of an enclosing loop, will sweep the run */
    bool began_steep;    /* a view was steep before the loop: see kernel/reverse/steep.h */
    bool became_steep;   /* a step has made some view steep */
    ad_draw_key key;     /* every call of the step begins with this key for its draws */

    int64_t steps;       /* the limit, or once a step has stopped the loop, the number taken */
    bool stopped;        /* a step has set `last` in its ad_checkpoint_step */
    bool sweeping;       /* the forward pass has ended */
    int64_t done, total; /* calls of the step, for the progress callback */

    /* What a step is given. */
    ad_real *scalars;  /* n scalars, and then the cost so far */
    ad_view *lent;     /* `count` views before the step, and then `count` views after it */
    ad_view **handles; /* a pointer to each of those */

    /* The recording of one step. */
    ad_tape *tape;
    ad_state_copy *from, *to; /* the states before and after it; NULL while the tape is empty */
    ad_real *inputs;          /* the scalars before it */
    /* The scalars after it, the cost so far, and a dummy input that is the tape's last node. The
     * dummy gets the seed 0. A sweep starts at its last seeded node, so this one makes it visit all
     * operations on views. */
    ad_real *results;
    /* Two adjoints for each view that has one: of the state after a step, and before it. They swap
     * roles at each step. For the final state, a view that fills its buffer uses the user's own
     * adjoint. */
    ad_view *adjoints;

    /* The state after the loop, which the last step must arrive at when it is recorded again. */
    double *final_scalars;
    ad_saved_values **final_views;
} ad_run;

/* Makes a run, with copies of what it needs of the arguments. It allocates no state yet. */
ad_status ad_run_new(const ad_real *scalars, size_t n, ad_view *const *views, size_t count,
                     const ad_checkpoint_spec *spec, ad_run **result);

/* Frees a run. NULL is ignored. */
void ad_run_free(void *data);

/* The adjoint of view v of the state after `position` steps. */
static inline ad_view *ad_run_adjoint(const ad_run *run, size_t v, int64_t position)
{
    return &run->adjoints[2 * v + (size_t)((run->steps - position) & 1)];
}

/* Allocates those of the run's `adjoints` that are missing. */
ad_status ad_run_make_adjoints(ad_run *run);

/* Drops all of the run's `adjoints`. */
void ad_run_drop_adjoints(ad_run *run);

/* How many calls of the step a sweep would make, starting with the oldest `depth` snapshots. */
int64_t ad_run_count_repeats(const ad_run *run, size_t depth);

/* The next four functions need the recording paused, and the thread without an access observer
 * (view/state/track.h). */

/* Replaces the working copy *state by the state one step later. No recording of the step is
 * kept. */
ad_status ad_run_advance(ad_run *run, ad_state_copy **state);

/* Advances *state, a working copy of the newest snapshot, to `position`, or until a step stops the
 * loop. On the way it takes the snapshots that are best for a reversal from that position. */
ad_status ad_run_advance_to(ad_run *run, ad_state_copy **state, int64_t position);

/* Records the step from a working copy on the run's tape, and sets the run's `from` and `to`. */
ad_status ad_run_record(ad_run *run, ad_state_copy *from);

/* Empties the run's tape. The caller must still give the two working copies back to the pool. */
void ad_run_clear_tape(ad_run *run);

/* Fails with the message for a step that gave another result when repeated. `what` differed. */
ad_status ad_run_fail_to_repeat(const ad_run *run, int64_t step, const char *what);

/* The pullback of the run's node, which sweeps all of its steps. */
ad_status ad_run_pull_back(const ad_call *call, const ad_tape *tape, double *adjoints);

#endif
