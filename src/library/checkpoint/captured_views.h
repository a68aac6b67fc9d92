/* The views that the steps of a checkpointed loop (run.h) *capture*: those that they use besides
 * their state. One that they only read is a *parameter*, and one that they write is *scratch
 * space*. The state itself is *lent* to a step as two sets of views: `views`, which it reads, and
 * `next`, in which it writes the new state (<adtape/checkpoint.h>).
 *
 * The outer recording must track the parameters, or they would get no adjoints. But steps are not
 * recorded at first, so an access observer (view/state/track.h) finds which views they use. A sweep
 * calls the steps again, perhaps after the user has changed those views. So it first *rewinds* the
 * views to the values that the loop left, and at its end restores what it found. */
#ifndef AD_LIBRARY_CHECKPOINT_CAPTURED_VIEWS_H
#define AD_LIBRARY_CHECKPOINT_CAPTURED_VIEWS_H

#include "view/state/track.h"

/* What the forward steps have done about one view of the state. It serves to catch a step that
 * computes its result in another view and swaps pointers, where it should write `next`. */
typedef struct ad_state_use {
    uint64_t writes_before; /* the count of writes to its `next` when the latest step began */
    bool written;           /* a step wrote its `next` */
    bool other_written;     /* a step wrote a captured view of the same size and type */
    bool other_discarded;   /* no later operation used what was written there */
} ad_state_use;

/* The captured views of one loop. `name`, `state`, `lent` and `uses` point into the loop's
 * ad_run. */
typedef struct ad_captured_views {
    ad_access_observer observer; /* comes first, since its callback casts it to this struct */
    const char *name;            /* of the loop, for messages */
    size_t count;                /* of the views in the state */
    const ad_view *state; /* the user's own views, which steps may not use; NULL after the loop */
    const ad_view *lent;  /* the 2 * count views that a step is given, which are not captured */
    ad_state_use *uses;   /* one for each view of the state */
    struct ad_captured_views *enclosing; /* of the loop whose step is running this loop, or NULL */
    /* During the loop, the open recording if any of its scalars has tangents; otherwise NULL. A
     * step cannot carry those tangents, and only a recording shows which scalars a step uses. So
     * while this is set, every step is recorded. */
    ad_tape *with_tangents;

    AD_VECTOR(struct ad_captured_view *) entries; /* one for each captured buffer */
    void *tree;                                   /* the same entries in a search tree, by buffer */
    size_t first_new; /* the entries from here on were added by the present step */
    size_t reviewed;  /* how many there were when all were last checked for freed views */
} ad_captured_views;

/* Makes `captured` this thread's access observer, and returns the previous one. Either may be
 * NULL. */
ad_captured_views *ad_captured_observe(ad_captured_views *captured);

/* Prepares for the forward pass. It notes the enclosing loop, and leaves the thread without an
 * access observer. */
void ad_captured_begin(ad_captured_views *captured);

/* Fails if the step that is recorded on the tape `step` used an outer scalar with tangents. */
ad_status ad_captured_refuse_tangents(const ad_captured_views *captured, const ad_tape *step);

/* Ends a forward step. It forgets the views that have been freed. */
void ad_captured_end_step(ad_captured_views *captured);

/* Notes which views have been written so far. Call it after the steps that every sweep will repeat,
 * which must then write them again. */
void ad_captured_expect_writes(ad_captured_views *captured);

/* After the forward pass, refuses steps that never wrote the `next` of some view, but wrote a
 * captured view of its size and did not use that again. With `must_advance`, steps that wrote no
 * `next` at all are refused even if they did use the captured view again. It is false only for a
 * loop that its first step stopped, which may have had nothing to store. */
ad_status ad_captured_check_next(ad_captured_views *captured, bool must_advance);

/* After ad_captured_check_next, reports the captured views to the enclosing loop and to the current
 * recording, if there are any. */
ad_status ad_captured_register(ad_captured_views *captured);

/* After the loop's last write, saves the values of the captured views for the sweeps. */
ad_status ad_captured_save(ad_captured_views *captured);

/* Before a sweep, gives the captured views their saved values. It refuses scratch space that has an
 * adjoint other than 0, since the result then depends on something outside the state. */
ad_status ad_captured_rewind(ad_captured_views *captured);

/* Ends a step that a sweep has repeated. It refuses a parameter that the forward pass never
 * used. */
ad_status ad_captured_end_repeated_step(ad_captured_views *captured);

/* After a sweep, refuses scratch space that the repeated steps used but did not write again. The
 * derivatives of what it holds would be lost. */
ad_status ad_captured_check_writes(const ad_captured_views *captured);

/* After a sweep that came to `status`, gives the views the values that they had before it, and
 * returns the final status. Call it even if ad_captured_rewind failed. */
ad_status ad_captured_restore(ad_captured_views *captured, ad_status status);

/* Frees the entries, and drops their views. */
void ad_captured_free(ad_captured_views *captured);

#endif
