/* The view state: what one recording knows of the views that it has used. Only the files of this
 * folder include this header; track.h explains the scheme, and is what operations include. */
#ifndef AD_VIEW_STATE_STATE_H
#define AD_VIEW_STATE_STATE_H

#include "view/state/detached.h"
#include "view/state/fingerprints.h"
#include "view/state/stale_adjoints.h"
#include "view/state/stale_tangents.h"
#include "view/state/track.h"

/* The meanings of the two mismatch flags in a tracked buffer's fingerprints. */
enum {
    AD_FLAG_USED,     /* an operation has used an element that an external write had changed */
    AD_FLAG_ABANDONED /* the memory differed from the fingerprints when its last view was freed */
};

/* What a recording knows of one buffer that has an adjoint. */
typedef struct ad_tracked_buffer {
    ad_view whole;                  /* all of the buffer, which this keeps alive */
    uint64_t writes;                /* the buffer's count of writes, as the recording last saw it */
    struct ad_tracked_buffer *next; /* on the view state's list `tracked` */
    bool used;    /* an operation has used it; ad_input_view alone does not count */
    bool written; /* the recording has written it */

    /* During the sweep of a checkpointed step's tape: the parent's sweep has already claimed the
     * adjoint, and this sweep goes on from what it holds. */
    bool claimed_by_parent;

    /* For rerun.h. */
    bool awaits_rewrite; /* a rerun has used it after an unrecorded write, and must write it too */
    bool rerun_written;  /* it is on the view state's list of that name */
    struct ad_tracked_buffer *next_rerun_written;

    /* While the recording is open, this record is on its buffer's list, under the buffer's lock. */
    struct ad_tracked_buffer *next_open, **open_link;

    /* For external_writes.h. */
    ad_fingerprints fingerprints; /* of exposed values, as the recording last knew them */
    bool lacks_memory; /* memory ran out for the fingerprints when the buffer was exposed */

    /* For rewrap.h. */
    bool abandoned;     /* its last view was freed, and no later wrap has taken all its memory */
    bool reuses_memory; /* it overlaps an abandoned buffer, and has not been accessed yet */
    bool continues;     /* it is the same array as an abandoned buffer */
    ad_fingerprints first_values; /* from before the recording's first write, if it read them */
    ad_fingerprints last_values;  /* an exact copy, from when it was abandoned */
} ad_tracked_buffer;

/* The state stays with its tape from one recording to the next. Each new recording keeps the fields
 * before `tracked`, and zeroes the rest. */
typedef struct ad_view_state {
    ad_view_hooks view_hooks; /* comes first, since the tape points at it */
    ad_swept_set swept;       /* the buffers whose adjoints the tape's last sweep wrote */
    ad_fingerprint_pool pool; /* memory for the next recording's fingerprints */

    ad_tracked_buffer *tracked; /* a list, the newest first */
    void *tree;                 /* the same records in a search tree, by buffer */
    ad_tape *paused;            /* during a sweep, the recording that was current before it */
    bool has_parent;            /* the tape is recorded and swept within a node of another */

    size_t open_reruns;               /* how many have begun and not ended: see rerun.h */
    size_t awaiting_rewrite;          /* how many tracked buffers have `awaits_rewrite` set */
    ad_tracked_buffer *rerun_written; /* those written since the outermost rerun began */

    /* Describes a view without an adjoint in which forward mode stored active values. If the text
     * is not empty, the recording cannot be swept. */
    ad_view_text passive_destination;
    ad_detached_results detached;    /* see detached.h */
    ad_value_planes value_planes;    /* see stale_tangents.h */
    struct ad_foreign_work *foreign; /* see foreign.h; NULL until there is any */
    /* The links of rewrap.h, the oldest first. Their nodes own them. */
    struct ad_rewrap_link *links, *last_link;
} ad_view_state;

/* The view state of a tape, or NULL if the tape is NULL or has none. */
static inline ad_view_state *ad_view_state_of(const ad_tape *tape)
{
    return tape ? (ad_view_state *)tape->view_hooks : NULL;
}

/* The view state of the current recording, or NULL if there is no recording or it has none. */
static inline ad_view_state *ad_view_state_current(void)
{
    return ad_view_state_of(ad_tape_current());
}

/* Gives the current recording, whose tape this must be, a view state if it has none. */
ad_status ad_view_state_ensure(ad_tape *tape);

/* Makes the current recording, whose tape this must be, track the view's buffer. The buffer has an
 * adjoint and is not tracked yet. Its record becomes the first of the state's list. */
ad_status ad_view_state_add(ad_tape *tape, const ad_view *view);

/* The current recording's record of the view's buffer, or NULL if there is none. */
ad_tracked_buffer *ad_tracked_buffer_of(const ad_view *view);

/* Whether the user can still reach a buffer that has an adjoint, or reach that adjoint. */
bool ad_buffer_is_visible(const ad_buffer *buffer);

/* The hook before a sweep of the nodes below `end`. It refuses a sweep that would be wrong, takes
 * exclusive use of the adjoints, and pauses the current recording. */
ad_status ad_view_state_begin_sweep(ad_view_hooks *view_hooks, uint64_t end);

/* The hook after a sweep that came to `status`. It releases the adjoints, resumes the recording,
 * and returns the sweep's final status. */
ad_status ad_view_state_end_sweep(ad_view_hooks *view_hooks, ad_status status);

#endif
