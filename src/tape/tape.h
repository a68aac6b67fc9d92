/* The tape's representation.
 *
 * A recording is a run of records (ad_tape_record_), each with a code byte beside it,
 * in blocks that never move. A record's position is its node's number. A node
 * with more than two operands puts the leading ones into AD_CODE_EXTRA_OPERANDS records
 * just before its own; the sweep gives those the node's adjoint. */
#ifndef AD_TAPE_TAPE_H
#define AD_TAPE_TAPE_H

#include "base/blocks.h"
#include "base/labels.h"
#include "tape/callbacks.h"
#include "tape/errors.h"
#include "tape/ids.h"
#include "tape/ownership.h"
#include "tape/records.h"

#include <adtape/detail/extension.h>
#include <adtape/detail/record.h>
#include <adtape/tape.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

typedef struct ad_node_range {
    uint64_t begin, end;
} ad_node_range;

/* A slope that is not finite: see singular.h. */
typedef struct ad_singular_slope {
    uint64_t node, operand; /* the same, for the output of a call */
    /* At the branch point of a square root or the like, the slope of the node's squared change. */
    double slope_of_square;
    uint8_t kind;     /* a set of ad_singularity */
    bool is_indirect; /* the operand lies further back, behind a slope of 0 that the root undoes */
} ad_singular_slope;

/* The nodes from `first` up to the next span have this label. */
typedef struct ad_label_span {
    uint64_t first;
    uint32_t label;
} ad_label_span;

struct ad_tape {
    ad_cursor_ cursor;           /* out of date while this is a thread's innermost recording */
    uint64_t ids_end;            /* the ids up to here are this tape's to give out */
    _Atomic(const void *) owner; /* the thread that is recording or sweeping, or NULL */
    bool begun, recording, sweeping;
    bool captures;          /* the library opened it, and it may use the outer recording's values */
    bool swept_while_open;  /* derivatives may have flowed back in as constants */
    bool symbolic;          /* it traces a loop's body, so its values mean nothing */
    bool swept_whole;       /* it has nodes that must run even where no seed reaches them */
    bool holds_view_values; /* some of its constants were computed from views */
    ad_extension_ extension;         /* all zeros if it has none */
    ad_view_hooks *view_hooks;       /* owned, or NULL */
    ad_tangent_table *tangent_table; /* owned, or NULL */
    ad_tape *outer;                  /* the recording that this one suspended */
    ad_tape *inner;        /* kept for the recordings that the library opens inside this one */
    char *preaccumulation; /* its name, while this recording is one; owned */

    /* Gives back the GPU memory that was pooled for the tape's next recording, or NULL. It is
     * called when the tape is freed. */
    void (*trim_pool)(void);

    /* Of a tape that is recorded and swept within a node of another, whose values it captures
     * instead of the outer recording's: that tape, and the node. */
    const ad_tape *parent;
    uint64_t parent_node;

    /* See worker_tags.h. Other threads read these while the tape is on its list. */
    bool listed;
    ad_tape *next_listed, **listed_link;
    _Atomic pthread_t thread; /* that last began it */
    _Atomic uint32_t tag;     /* of the recording, or 0 */

    AD_VECTOR(ad_tape_block) blocks;
    size_t blocks_used;
    ad_block adjoints;
    ad_node_range cleared; /* of the adjoints: those that the last sweep left at 0 */
    AD_VECTOR(ad_call) calls;
    size_t call_bytes;
    AD_VECTOR(ad_singular_slope) singular; /* in the order of their nodes */

    ad_labels labels;
    AD_VECTOR(ad_label_span) spans;
    AD_VECTOR(uint32_t) open_labels;

    uint64_t max_nodes, next_max_nodes;
    size_t max_bytes, next_max_bytes;

    ad_status status; /* the recording's first error */
    char message[AD_MESSAGE_SIZE];
};

static inline uint64_t ad_tape_length(const ad_tape *tape)
{
    const ad_cursor_ *cursor = ad_tape_cursor(tape);
    return cursor->next - cursor->first;
}

static inline bool ad_tape_owns(const ad_tape *tape, uint64_t id)
{
    const ad_cursor_ *cursor = ad_tape_cursor(tape);
    return id - cursor->first < cursor->next - cursor->first;
}

/* Opens a capturing recording inside the current one, which must exist. */
ad_status ad_tape_begin_inner(ad_tape **inner);

static inline ad_status ad_tape_first_error(const ad_tape *tape)
{
    return tape->status == AD_OK ? AD_OK : ad_fail(tape->status, "%s", tape->message);
}

/* Tells the tape's extension, if it has one. Returns the status that stands. */
static inline ad_status ad_tape_notify(const ad_tape *tape, ad_event_ event, ad_status status)
{
    const ad_extension_ *extension = &tape->extension;
    return extension->notify ? extension->notify(extension->user, extension->key, event, status)
                             : status;
}

#endif
