/* The tape: the state of one recording, and what the rest of the library needs to use it.
 *
 * Each part has its own header, which this one includes:
 *
 *     format.h       how nodes are stored
 *     ids.h          the ids by which an ad_real names a node
 *     callbacks.h    the nodes and hooks through which a sweep calls other code
 *     ownership.h    each thread's stack of recordings, and who may use a tape
 *     errors.h       a recording's first error
 *
 * events.h holds what a recording keeps of its loops, branches and tables.
 * record.h writes nodes, reader.h decodes them, and sweep.h differentiates. In names, a *slope* is
 * the partial derivative of a node with respect to one of its operands. */
#ifndef AD_TAPE_TAPE_H
#define AD_TAPE_TAPE_H

#include "base/blocks.h"
#include "base/labels.h"
#include "tape/callbacks.h"
#include "tape/errors.h"
#include "tape/format.h"
#include "tape/ids.h"
#include "tape/ownership.h"

#include <adtape/detail/extension.h>
#include <adtape/detail/record.h>
#include <adtape/tape.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* The nodes from `begin` up to, but without, `end`. */
typedef struct ad_node_range {
    uint64_t begin, end;
} ad_node_range;

/* A partial derivative that is not finite: that of `node` with respect to `operand`. See
 * singular.h. */
typedef struct ad_singular_slope {
    uint64_t node, operand; /* equal, for a call's output whose derivative may be infinite */
    /* For a square root or the like at its branch point, the derivative of (y - y0)^2 with respect
     * to the operand, which is finite. y is the node, and y0 its value. It is 0 for other nodes. */
    double slope_of_square;
    uint8_t kind; /* a set of ad_singularity: see ops/singular.h */
    /* `operand` is not the node's own, but lies behind a power whose derivative of 0 the root
     * cancels, as x does in cbrt(x^3). Or it is an earlier root with such entries. */
    bool is_indirect;
} ad_singular_slope;

/* The nodes from `first` up to the next span have this label. */
typedef struct ad_label_span {
    uint64_t first;
    uint32_t label;
} ad_label_span;

/* How far the tracing of nested calls of adtape/control.h has come, on a symbolic tape. */
typedef struct ad_nesting {
    int depth;        /* the calls that are open */
    uint64_t opener;  /* the id of the innermost open region's opener, or 0 */
    bool is_trial;    /* this trace will only be compared with another, and then discarded */
    uintptr_t frame;  /* on a trace tape, the stack address below which the bodies' frames lie */
    bool last_answer; /* what ad_value gave last, after the tape had failed */
} ad_nesting;

struct ad_tape {
    /* While this is a thread's current recording, the live copy is ad_thread_cursor_. Read it
     * through ad_tape_cursor. */
    ad_cursor_ cursor;
    uint64_t ids_end;            /* the ids up to here are this tape's to give out */
    _Atomic(const void *) owner; /* the thread that is recording or sweeping, or NULL */
    bool begun;                  /* it holds a recording, open or ended */
    bool recording;              /* that recording is open */
    bool sweeping;               /* a sweep is under way */
    bool captures;           /* the library opened it, and it may use an enclosing one's values */
    bool swept_while_open;   /* it was swept while open, so its constants may be derivatives */
    bool symbolic;           /* it traces a body, so its values are placeholders */
    bool is_trace;           /* it is symbolic, and is another tape's `traces` */
    bool has_control;        /* it is symbolic, and holds a region or a table */
    bool tangents_in_events; /* it has ended, and one of its events used a value with tangents */
    bool swept_whole;        /* sweeps start at its last node, even if no seed reaches that */
    bool holds_view_values;  /* some of its constants were computed from views */

    /* Other parts of the library that take part in this recording. */
    ad_extension_ extension;         /* all zeros if it has none */
    ad_view_hooks *view_hooks;       /* owned, or NULL */
    ad_tangent_table *tangent_table; /* owned, or NULL */

    ad_tape *outer;        /* the next recording down its thread's stack */
    ad_tape *inner;        /* owned; reused for each preaccumulation inside this recording */
    char *preaccumulation; /* its name if this recording is one, else NULL; owned */
    ad_tape *holder;       /* the tape whose `inner` or `traces` this one is, or NULL */

    /* Loops, branches and tables: see events.h. */
    ad_tape *traces;          /* owned, or NULL; the *trace tape*, on which bodies are traced */
    struct ad_events *events; /* owned, or NULL */
    ad_nesting nesting;
    int64_t max_turns; /* from ad_tape_set_max_turns, or 0 */

    /* If set, this is called when the tape is freed. It returns the GPU memory that was pooled for
     * the tape's next recording. */
    void (*trim_pool)(void);

    /* A checkpointed loop records its steps on a tape of its own, within one node of the user's
     * tape. On that *child tape*, `parent` is the user's tape, whose values it captures in place of
     * those of `outer`, and `parent_node` is the loop's node there. On any other tape, `parent` is
     * NULL. */
    const ad_tape *parent;
    uint64_t parent_node;

    /* The tape's place in the process-wide list of worker_tags.h, through which other threads read
     * these fields. */
    bool listed;
    ad_tape *next_listed, **listed_link;
    _Atomic pthread_t thread; /* that last began it */
    _Atomic uint32_t tag;     /* of the recording, or 0 */

    /* The memory of the recording: see storage.h. */
    AD_VECTOR(ad_tape_block) blocks;
    size_t blocks_used; /* the others are kept from an earlier recording */
    ad_block adjoints;
    ad_node_range cleared;                 /* the adjoints that the last sweep left at 0 */
    AD_VECTOR(ad_call) calls;              /* in the order of their nodes */
    size_t call_bytes;                     /* all that ad_storage_charge has counted */
    AD_VECTOR(ad_singular_slope) singular; /* in the order of their nodes */
    AD_VECTOR(uint64_t) odd_powers;        /* of undone_powers.c; usually empty */
    uint64_t reread_nodes;                 /* how many nodes undone_powers.c has read again */

    /* The regions of ad_region_begin. `open_labels` is the stack of those that have not ended. */
    ad_labels labels;
    AD_VECTOR(ad_label_span) spans;
    AD_VECTOR(uint32_t) open_labels;

    /* The caps of this recording and of the next, from ad_tape_set_limits. 0 means none. */
    uint64_t max_nodes, next_max_nodes;
    size_t max_bytes, next_max_bytes;

    ad_status status; /* the recording's first error */
    char message[AD_MESSAGE_SIZE];
    ad_item_status item_status; /* for that error, from ad_tape_blame_item; or AD_ITEM_OK */
};

/* The number of records in the recording so far. Nodes are numbered by their records, from 0. */
static inline uint64_t ad_tape_length(const ad_tape *tape)
{
    const ad_cursor_ *cursor = ad_tape_cursor(tape);
    return cursor->next - cursor->first;
}

/* Whether the id is that of a node of the tape's recording. */
static inline bool ad_tape_owns(const ad_tape *tape, uint64_t id)
{
    const ad_cursor_ *cursor = ad_tape_cursor(tape);
    return id - cursor->first < cursor->next - cursor->first;
}

/* Begins a recording inside the current one, which must exist. It may use the current one's values,
 * and has the same caps. Its tape belongs to the current one. */
ad_status ad_tape_begin_inner(ad_tape **inner);

/* The limit on the turns of a loop in this recording, which one that the library opened takes from
 * the user's. For NULL it is the limit for this thread's unrecorded work. */
int64_t ad_tape_max_turns(const ad_tape *tape);

/* Sets that last limit, and returns the previous one. */
int64_t ad_set_unrecorded_max_turns(int64_t turns);

/* The label of what the tape records next. A trace tape uses its holder's labels. */
uint32_t ad_tape_open_label(const ad_tape *tape);

/* Gives that label to what the current recording records next, whichever regions are open. */
ad_status ad_tape_switch_label(uint32_t label);

/* Returns the recording's first error, if any, and makes its message the thread's last error. */
static inline ad_status ad_tape_first_error(const ad_tape *tape)
{
    return tape->status == AD_OK ? AD_OK : ad_fail(tape->status, "%s", tape->message);
}

/* Tells the tape's extension, if it has one, of an event. Returns `status`, or the one that the
 * extension puts in its place. */
static inline ad_status ad_tape_notify(const ad_tape *tape, ad_event_ event, ad_status status)
{
    const ad_extension_ *extension = &tape->extension;
    return extension->notify ? extension->notify(extension->user, extension->key, event, status)
                             : status;
}

#endif
