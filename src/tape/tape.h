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
#include "ops/external.h"
#include "ops/fused.h"
#include "ops/ops.h"

#include <adtape/detail/extension.h>
#include <adtape/detail/record.h>
#include <adtape/tape.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* Codes below AD_CODE_FUSED are ad_op. The record of a node with a code from
 * AD_CODE_FUSED on has no operands: partial[0] holds their count, and
 * partial[1] the node's value. */
enum {
    AD_CODE_FUSED = 128, /* plus an ad_fused */
    AD_CODE_INPUT = AD_CODE_FUSED + AD_FUSED_COUNT,
    AD_CODE_CAPTURE, /* a value of an enclosing recording; partial[0] holds the bits of its id */
    AD_CODE_CALL,    /* see ad_call; its operands' slopes are 0 */
    AD_CODE_OUTPUT,  /* one result of the call before it */
    AD_CODE_LINEAR,  /* known only by its slopes; a call before it has its name */
    AD_CODE_EXTRA_OPERANDS,
    AD_CODE_GUARD = AD_CODE_FUSED - 1 /* holds while operand 0 is the constant operand 1 */
};

_Static_assert((int)AD_OP_COUNT <= (int)AD_CODE_GUARD, "codes overlap");
_Static_assert((int)AD_OP_ADD == (int)AD_CODE_ADD_ && (int)AD_OP_SUB == (int)AD_CODE_SUB_ &&
                   (int)AD_OP_MUL == (int)AD_CODE_MUL_ && (int)AD_OP_DIV == (int)AD_CODE_DIV_ &&
                   (int)AD_OP_NEG == (int)AD_CODE_NEG_,
               "inline recording numbers the table's first rows");
_Static_assert(sizeof(ad_real) == 16 && sizeof(ad_tape_record_) == 24,
               "the public layout is fixed");

enum {
    AD_RECORD_BYTES = sizeof(ad_tape_record_) + sizeof(ad_opcode_),
    AD_NODE_BYTES = AD_RECORD_BYTES + sizeof(double) /* with its adjoint */
};

#define AD_FAILED_ID AD_FAILED_ID_

/* An orphan would be active if the work that made it had been recorded. Its id lies below those
 * of all recordings, so none takes it for a constant. */
#define AD_FIRST_UNRECORDED_ID (UINT64_C(1) << 32)

static inline bool ad_is_unrecorded_id(uint64_t id)
{
    return id - AD_FIRST_UNRECORDED_ID <= UINT32_MAX;
}

ad_status ad_fail_unrecorded_id(void);

/* Where the cursor stands with no recording. At 0, a constant would seem to be a node. */
#define AD_IDLE_ID 2

typedef struct ad_tape_block {
    ad_block block; /* the records, then their codes */
    uint64_t first, capacity;
} ad_tape_block;

typedef struct ad_node_range {
    uint64_t begin, end;
} ad_node_range;

/* A node that the sweep hands to other code. Its outputs are the nodes after it. */
typedef struct ad_call {
    uint64_t node;
    const char *name; /* owned by `data`, or static */
    /* Adds to the adjoints of earlier nodes. May be NULL. */
    ad_status (*pullback)(const struct ad_call *call, const ad_tape *tape, double *adjoints);
    void (*release)(void *data);
    void *data;
    ad_function *function;          /* how a program can make the call, or NULL; `data` holds it */
    const double *operand_adjoints; /* what the last pullback added to each operand, or NULL */
    bool scalar_only; /* the pullback adds its operand_adjoints to its operands, and does no more */
    bool handles_roots;    /* the pullback gives NaN for an operand's share that merely is 0, if it
                              must */
    bool carries_tangents; /* those of its operands have been dealt with */
    size_t bytes;          /* that it counts against the memory cap; set by ad_record_call */
    /* For the pullback: the data of a call with the same one, if that is sure to come next. */
    void *successor;
} ad_call;

/* A slope that is not finite: see singular.h. */
typedef struct ad_singular_slope {
    uint64_t node, operand; /* the same, for the output of a call */
    /* At the branch point of a square root or the like, the slope of the node's squared change. */
    double slope_of_square;
    uint8_t kind; /* a set of ad_singularity */
    bool hidden;  /* the operand lies further back, behind a slope of 0 that the root undoes */
} ad_singular_slope;

/* The nodes from `first` up to the next span have this label. */
typedef struct ad_label_span {
    uint64_t first;
    uint32_t label;
} ad_label_span;

/* State that a recording has beyond its nodes, and that takes part in its sweeps. */
typedef struct ad_view_hooks {
    /* The sweep visits the nodes before `end`. `after` is called only if `before` succeeded, and
     * returns the sweep's status. */
    ad_status (*before)(struct ad_view_hooks *view_hooks, uint64_t end);
    ad_status (*after)(struct ad_view_hooks *view_hooks, ad_status status);
    void (*spoil)(
        struct ad_view_hooks *view_hooks); /* comes after any sweep that fails or is refused */
    void (*end)(struct ad_view_hooks *view_hooks); /* of the recording */
    /* Returns the view_hooks that stays for the next recording, which is NULL if `for_good`. */
    struct ad_view_hooks *(*forget)(struct ad_view_hooks *view_hooks, bool for_good);
} ad_view_hooks;

/* What keeps the tangents of a recording's scalars. */
typedef struct ad_tangent_table {
    /* May refuse a call that is about to be recorded. */
    ad_status (*check_call)(const ad_call *call, const ad_real *x, size_t n);
    void (*release)(struct ad_tangent_table *tangent_table);
} ad_tangent_table;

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

/* This thread's innermost recording, or NULL. */
ad_tape *ad_tape_current(void);

/* The up-to-date cursor of a tape that this thread may use. */
const ad_cursor_ *ad_tape_cursor(const ad_tape *tape);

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

/* Makes another of this thread's open recordings the one that is written to,
 * and returns the one that was. */
ad_tape *ad_tape_switch(ad_tape *tape);

/* Opens a capturing recording inside the current one, which must exist. */
ad_status ad_tape_begin_inner(ad_tape **inner);

/* Keeps a failure, with the last message, on the current recording if it is the
 * first there. Returns the status. */
ad_status ad_tape_keep_error(ad_status status);

typedef struct ad_failure {
    ad_status status;
    char message[AD_MESSAGE_SIZE];
} ad_failure;

/* Makes `first`, which may be NULL, the place where ad_tape_keep_error keeps this thread's first
 * failure while no recording is current. Returns the previous place. */
ad_failure *ad_tape_catch_errors(ad_failure *first);

/* Tells the tape's extension, if it has one. Returns the status that stands. */
static inline ad_status ad_tape_notify(const ad_tape *tape, ad_event_ event, ad_status status)
{
    const ad_extension_ *extension = &tape->extension;
    return extension->notify ? extension->notify(extension->user, extension->key, event, status)
                             : status;
}

/* Whether this thread may read the tape, and it holds a recording. */
ad_status ad_tape_check_readable(const ad_tape *tape);

/* The same, and the recording has not failed. */
ad_status ad_tape_check_no_error(const ad_tape *tape);

/* Keeps other threads off a sound tape until ad_tape_unclaim. Two sweeps at
 * once would mix their adjoints, so a sweep and its reader hold a claim. */
ad_status ad_tape_claim(ad_tape *tape);
void ad_tape_unclaim(ad_tape *tape);

/* The node of an active value, or an error that calls it `what`[index]. */
ad_status ad_tape_locate(const ad_tape *tape, ad_real x, const char *what, size_t index,
                         uint64_t *node);

/* Gives the current recording's cursor room for at least one record. */
ad_status ad_storage_grow(ad_tape *tape);

/* Counts memory outside the records against the current recording's cap. */
ad_status ad_storage_charge(ad_tape *tape, size_t bytes);

/* Forgets the records, and returns what memory the caps no longer allow. */
void ad_storage_rewind(ad_tape *tape);
void ad_storage_free(ad_tape *tape);

/* An adjoint of 0 for each node. */
ad_status ad_storage_adjoints(ad_tape *tape, double **adjoints);

/* How far back operand k lies; 0 for a constant. */
static inline size_t ad_operand_distance(const ad_tape_record_ *record, size_t k)
{
    /* Loading a half costs the sweep less than cutting it from the whole. */
    const size_t half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? !k : k;
    uint32_t back;
    memcpy(&back, (const char *)&record->backs + half * sizeof back, sizeof back);
    return back;
}

static inline ad_tape_record_ *ad_block_records(const ad_tape_block *block)
{
    return block->block.memory;
}

static inline ad_opcode_ *ad_block_codes(const ad_tape_block *block)
{
    return (ad_opcode_ *)(ad_block_records(block) + block->capacity);
}

const ad_tape_block *ad_storage_block_of(const ad_tape *tape, uint64_t node);

#endif
