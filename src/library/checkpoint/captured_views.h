/* The views that a loop's steps use besides their state: parameters, which they only read,
 * and scratch space. Steps are not recorded at first, so a witness finds them. The sweep must
 * meet them as the loop left them, and leave them as it met them. */
#ifndef AD_LIBRARY_CHECKPOINT_CAPTURED_VIEWS_H
#define AD_LIBRARY_CHECKPOINT_CAPTURED_VIEWS_H

#include "view/state/track.h"

/* What the steps have done about one view of the state. */
typedef struct ad_state_use {
    uint64_t writes_before; /* to its `next`, as the latest began */
    bool written;           /* one of them wrote its `next` */
    bool other_written;     /* one wrote an outside view of the same size and type */
    bool other_discarded;   /* and no later operation used that */
} ad_state_use;

typedef struct ad_captured_views {
    ad_access_observer observer;
    const char *name; /* borrowed, like the next two */
    size_t count;
    const ad_view *state; /* the user's `count` views, which steps may not use; or NULL */
    const ad_view *lent;  /* twice as many, which are not outside */
    ad_state_use *uses;   /* `count` of them; borrowed */
    struct ad_captured_views *enclosing; /* of the loop whose step is running this one, or NULL */
    /* During the loop, the open recording if any of its scalars has tangents. A step cannot
     * carry those, and only a recording shows which scalars it uses, so then each is recorded. */
    ad_tape *with_tangents;

    void *tree; /* the entries, by buffer */
    AD_VECTOR(struct ad_captured_view *) entries;
    size_t first_new; /* those from here on are new in this step */
    size_t reviewed;  /* how many there were when all were last checked for life */
} ad_captured_views;

/* Makes it the thread's witness, and returns the previous one. Either may be NULL. */
ad_captured_views *ad_captured_observe(ad_captured_views *captured);

/* Comes before the loop, and leaves the thread without a witness. */
void ad_captured_begin(ad_captured_views *captured);

/* Refuses the recording of a step that uses a scalar with tangents. */
ad_status ad_captured_refuse_tangents(const ad_captured_views *captured, const ad_tape *step);

/* Comes after each step of the loop, and forgets the views that have been freed. */
void ad_captured_end_step(ad_captured_views *captured);

/* Comes after each step of a sweep, and refuses parameters that the loop never used. */
ad_status ad_captured_end_repeated_step(ad_captured_views *captured);

/* The first comes after the steps that every sweep repeats. The second comes after a sweep, and
 * refuses a view that they have used but not written again, since its slopes would be lost. */
void ad_captured_expect_writes(ad_captured_views *captured);
ad_status ad_captured_check_writes(const ad_captured_views *captured);

/* After the loop: refuses steps that computed a view of the state elsewhere, and never wrote its
 * `next`. If a change was `due` and they wrote no `next` at all, reading that work is no excuse. */
ad_status ad_captured_check_next(ad_captured_views *captured, bool due);

/* After that: tells the enclosing loop, if any, and the current recording, if any. */
ad_status ad_captured_register(ad_captured_views *captured);

/* After that, and after the last write: keeps the values for the sweeps. */
ad_status ad_captured_save(ad_captured_views *captured);

/* Around a sweep. The second is due even if the first failed, and returns the sweep's status. */
ad_status ad_captured_rewind(ad_captured_views *captured);
ad_status ad_captured_restore(ad_captured_views *captured, ad_status status);

void ad_captured_free(ad_captured_views *captured);

#endif
