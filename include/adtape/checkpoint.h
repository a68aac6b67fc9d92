/* Long time loops in a fixed amount of memory. The loop is one node. It keeps a few
 * snapshots of its state, and its sweep computes the steps between them again, as seldom as
 * is possible: by the binomial schedule. */
#ifndef ADTAPE_CHECKPOINT_H
#define ADTAPE_CHECKPOINT_H

#include <adtape/progress.h>
#include <adtape/real.h>
#include <adtape/view.h>

/* The most steps in one loop. It suits a loop that stops itself. */
#define AD_MAX_STEPS (INT64_C(1) << 48)

/* One call of a step. The views are lent for the call. They have no gaps, and the extents,
 * type, space, tangents and order of dimensions of the state's. If the loop is part of a
 * recording, they have adjoints where the state's do. */
typedef struct ad_checkpoint_step {
    int64_t index;         /* from 0 */
    bool repeated;         /* a sweep is calling: print and log nothing */
    ad_real *scalars;      /* update them in place */
    ad_view *const *views; /* as they were before the step; do not write them */
    ad_view *const *next;  /* as they will be after it; each starts as a copy */
    ad_real cost;          /* starts as 0, and is added to the loop's */
    bool last;             /* set it to end the loop after this step */
} ad_checkpoint_step;

/* Returns 0 on success. It may use any operation, and the values and views of the open
 * recording, which get their adjoints. Steps are called many times and in any order, so all
 * that passes from one to the next must be in the state. Active values that a step keeps
 * elsewhere are stale. Other views that a step writes are scratch space: what they hold after
 * the loop cannot be differentiated, and the loop fails if one has taken the place of a `next`
 * that no step writes. Tangents pass through views with tangents; a scalar
 * that has some is refused. */
typedef int (*ad_checkpoint_function)(ad_checkpoint_step *step, void *user);

/* The memory that a loop may use for snapshots. Give either limit, or both. */
typedef struct ad_budget {
    int64_t snapshots; /* of the state; the first holds it as it was before the loop */
    size_t bytes;
} ad_budget;

/* Describes a loop. The struct and the name are copied. */
typedef struct ad_checkpoint_spec {
    const char *name; /* for messages */
    ad_checkpoint_function step;
    /* If user_bytes is not 0, callbacks get a copy of that many bytes. Else they get `user`
     * itself. What it leads to must last, and mean the same, until the last sweep. */
    void *user;
    size_t user_bytes;
    int64_t steps; /* at most, if a step may set `last` */
    /* For snapshots in the spaces of the views. Its bytes also cover six working copies of
     * the state, but not the recording of one step. */
    ad_budget budget;
    ad_budget spill; /* for more snapshots in host memory, pinned for CUDA views; or zeros */
    /* Your promise that each step assigns every element of `next` before reading it. The
     * copy into it is then left out. An unassigned element is NaN, and a sweep fails if
     * derivatives reach it. */
    bool assigns_next;
    /* How far a repeated step's results may differ, times max(1, their size). By default
     * they must be equal, which atomic additions do not ensure. */
    double tolerance;
    /* May be NULL. Called with `user` after each call of the step. The loop counts up to
     * `steps`, and then each sweep counts up to the calls that it needs. */
    ad_progress_function progress;
} ad_checkpoint_spec;

/* What a loop reports when it has ended. */
typedef struct ad_checkpoint_result {
    ad_real cost;      /* the sum of the steps' costs, in order */
    int64_t steps;     /* that were taken */
    int64_t snapshots; /* the most that the schedule may hold, spilled ones included */
    int64_t repeats;   /* the calls of the step that the first sweep will make */
} ad_checkpoint_result;

/* Steps a state of n scalars and `count` views, which overlap neither themselves nor each
 * other, and leaves the final state in them. With no recording open it just computes.
 * `result` may be NULL.
 *
 * A budget that is too small is AD_ERROR_LIMIT before any step, and the message gives the
 * least that would do. A step that does not repeat itself fails the sweep with
 * AD_ERROR_NUMERIC. Failures of this call are also kept on the tape, and make the cost NaN;
 * if a step failed or the loop was cancelled, the state is unchanged. */
AD_API_ ad_status ad_checkpoint_loop(const ad_checkpoint_spec *spec, ad_real *scalars, size_t n,
                                     ad_view *const *views, size_t count,
                                     ad_checkpoint_result *result);

#endif
