/* The ledger's records, for the files of this folder. */
#ifndef AD_VIEW_STATE_STATE_H
#define AD_VIEW_STATE_STATE_H

#include "view/state/detached.h"
#include "view/state/fingerprints.h"
#include "view/state/stale_adjoints.h"
#include "view/state/stale_tangents.h"
#include "view/state/track.h"

/* The marks of an account's seal. */
enum {
    AD_FLAG_USED,     /* an operation has used an element that changed unseen */
    AD_FLAG_ABANDONED /* an element had changed unseen when the last view was freed */
};

/* What a recording knows of one buffer that has an adjoint. */
typedef struct ad_tracked_buffer {
    ad_view whole;   /* held */
    uint64_t writes; /* that the recording has seen */
    struct ad_tracked_buffer *next;
    bool used;           /* by an operation, and not only named by ad_input_view */
    bool written;        /* by the recording */
    bool awaits_rewrite; /* a redo has used it with writes unseen, and has yet to write it */
    bool rerun_written;
    bool claimed_by_parent; /* the parent's sweep has the adjoint, and this one goes on with it */
    struct ad_tracked_buffer *next_rerun_written;

    /* While the recording is open, the account is on its buffer's list, under that one's lock. */
    struct ad_tracked_buffer *next_open, **open_link;

    ad_fingerprints
        fingerprints;  /* of the values as the recording last knew them, if they are exposed */
    bool lacks_memory; /* for the seal that was due when they were exposed */

    /* See rewrap.h. */
    bool abandoned;     /* its last view has been freed, and no other has taken all its memory */
    bool reuses_memory; /* it has abandoned memory, and has yet to be accessed */
    bool continues;     /* the values of an earlier view */
    ad_fingerprints first_values; /* before the recording's first write, if it had read them */
    ad_fingerprints last_values;  /* as they were when it was abandoned */
} ad_tracked_buffer;

/* It stays with its tape from one recording to the next, but only what comes before `tracked`
 * outlasts one. */
typedef struct ad_view_state {
    ad_view_hooks view_hooks;
    ad_swept_set swept;
    ad_fingerprint_pool pool;
    ad_tracked_buffer *tracked; /* the newest first */
    void *tree;                 /* the same, by buffer */
    ad_tape *paused;
    size_t open_reruns, awaiting_rewrite; /* how many are open, and how many accounts are */
    ad_tracked_buffer *rerun_written;     /* those written since the outermost redo began */
    ad_view_text passive_destination;     /* a view without an adjoint that forward mode put active
                                             values into */
    ad_detached_results detached;
    ad_value_planes value_planes;
    struct ad_foreign_work *foreign;          /* or NULL */
    struct ad_rewrap_link *links, *last_link; /* the oldest first; their nodes own them */
    bool has_parent;
} ad_view_state;

/* Gives the current recording, whose tape this is, a ledger if it has none. */
ad_status ad_view_state_ensure(ad_tape *tape);

ad_tracked_buffer *ad_tracked_buffer_of(const ad_view *view);

ad_status ad_view_state_add(ad_tape *tape, const ad_view *view);

/* The tape and the result may be NULL. */
static inline ad_view_state *ad_view_state_of(const ad_tape *tape)
{
    return tape ? (ad_view_state *)tape->view_hooks : NULL;
}

/* The view state of the current recording, or NULL if there is no recording or it has none. */
static inline ad_view_state *ad_view_state_current(void)
{
    return ad_view_state_of(ad_tape_current());
}

/* Whether the user can still reach the buffer or its adjoint. */
bool ad_buffer_is_visible(const ad_buffer *buffer);

/* The ledger's part in a sweep; see ad_view_hooks. */
ad_status ad_view_state_begin_sweep(ad_view_hooks *view_hooks, uint64_t end);
ad_status ad_view_state_end_sweep(ad_view_hooks *view_hooks, ad_status status);

#endif
