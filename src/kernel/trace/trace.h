/* Tracing: the first stage of a parallel loop. The user's body is called once, with symbolic
 * indices, and the trace says what it did.
 *
 * A trace separates the structure of a body, `ops`, from its arguments, `numbers` and `views`. Two
 * calls that differ only in a time step or in which arrays they use have the same ops, and so share
 * their analysis and their compiled code. kernel/loop.h shows an example. */
#ifndef AD_KERNEL_TRACE_TRACE_H
#define AD_KERNEL_TRACE_TRACE_H

#include "tape/tape.h"
#include "view/view.h"

#include <adtape/loop.h>

enum {
    AD_MAX_REDUCTIONS = 32, /* so that a set of them fits in a uint32_t */
    AD_MAX_TERMS = 1024     /* the reductions and their tangents together */
};

/* The codes of traced operations. Those that fit a byte are the tape's own, for arithmetic.
 *
 * A trace is a list of nodes in postfix: the operands of each, and then the node's own code. Nodes
 * are numbered from 0, and the loop's indices come first. */
enum {
    /* Nodes without operands. */
    AD_TRACED_INDEX = 256, /* the item's index in dimension `which` */
    AD_TRACED_CAPTURE,     /* number `which`, an active scalar of the enclosing recording */
    /* Nodes that touch memory or give a result, with their operands. */
    AD_TRACED_LOAD,   /* indices; reads view `which` */
    AD_TRACED_ASSIGN, /* indices, a value and a condition; assigns to view `which` */
    AD_TRACED_ADD,    /* the same; adds to view `which` */
    AD_TRACED_EXACT,  /* a value and a condition; see ad_require_exact */
    AD_TRACED_TERM,   /* the term of the next reduction, whose operation is `which` */
    /* Operands. */
    AD_TRACED_NODE,    /* the value of node `which` */
    AD_TRACED_NUMBER,  /* number `which`, a constant */
    AD_TRACED_LITERAL, /* a constant that is part of the structure, as in an index */
};

/* One node or operand. It has no padding, since traces are hashed and compared as bytes. */
typedef struct ad_traced_op {
    uint32_t code, which;
    double literal;
} ad_traced_op;

/* Whether this is an operand of the next node, and not itself a node. */
static inline bool ad_traced_is_operand(ad_traced_op op)
{
    return op.code == AD_TRACED_NODE || op.code == AD_TRACED_NUMBER || op.code == AD_TRACED_LITERAL;
}

/* An active scalar that the body uses, and the number that holds its value. */
typedef struct ad_capture {
    ad_real value;
    uint32_t number;
} ad_capture;

/* What a body did, and the state of tracing it. */
typedef struct ad_trace {
    AD_VECTOR(ad_traced_op) ops;
    AD_VECTOR(double) numbers;
    AD_VECTOR(ad_capture) captures; /* the numbers that are active */
    AD_VECTOR(ad_view) views;       /* by slot; they are held, and all different */
    /* The meaning of each AD_CODE_LINEAR node on the body's tape, in order. */
    AD_VECTOR(ad_traced_op) accesses;
    AD_VECTOR(ad_real) conditions; /* for each open ad_where_begin, all conditions so far */
    /* While the body runs: its terms, and what they held when the outermost condition opened. */
    const ad_real *open_terms;
    ad_real *unmasked_terms;
    size_t reductions;
    /* The reductions' own terms are followed by `tangents` more for each that has a bit set in
     * `with_tangents`. That makes `terms` in all. */
    uint32_t with_tangents;
    size_t terms, tangents;
    bool has_derivatives; /* some view has tangents */
} ad_trace;

/* Frees what the trace owns, and drops its views. */
void ad_trace_free(ad_trace *trace);

/* Calls the body and traces it. The trace must start as zeros, and be freed also after a
 * failure. */
ad_status ad_trace_body(size_t rank, ad_reduce_function body, void *user, const ad_op *reductions,
                        size_t count, ad_trace *trace);

/* Returns a copy of the trace's views with room for one more, to be freed; NULL if memory is
 * short. */
ad_view *ad_trace_views_with_room(const ad_trace *trace);

/* Whether two views have the same elements in the same order, and so share a slot. */
bool ad_is_same_view(const ad_view *a, const ad_view *b);

/* Returns the trace of the body that this thread is in, or NULL. The next two functions need
 * one. */
ad_trace *ad_trace_current(void);

/* Returns the memory space of the views that the body has used so far, or the host's if none. */
ad_space ad_trace_space(void);

/* Traces a load, an assignment or an addition, as `code` says, in a view without tangents. A load
 * ignores `value`, and returns the element. */
ad_real ad_trace_access(int code, const ad_view *view, const ad_real *index, ad_real value);

/* Fills in the ops, numbers and captures from the body's tape, which has ended. */
ad_status ad_trace_encode(const ad_tape *tape, size_t rank, ad_trace *trace);

#endif
