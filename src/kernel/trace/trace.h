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

/* The codes of traced operations. Those that fit a byte are the tape's own, for arithmetic,
 * regions and tables.
 *
 * A trace is a list of nodes in postfix: the operands of each, and then the node's own code. Nodes
 * are numbered from 0, and the loop's indices come first. */
enum {
    /* Nodes without operands. */
    AD_TRACED_INDEX = 256, /* the item's index in dimension `which` */
    AD_TRACED_CAPTURE,     /* capture `which`; `literal` is 1 if its derivative may be infinite */
    AD_TRACED_CONSTANT,    /* number `which`, as an entry of a table */
    /* Nodes that touch memory or give a result, with their operands. */
    AD_TRACED_LOAD,   /* indices; reads view `which` */
    AD_TRACED_ASSIGN, /* indices, a value and a condition; assigns to view `which` */
    AD_TRACED_ADD,    /* the same; adds to view `which` */
    AD_TRACED_EXACT,  /* a value and a condition; see ad_require_exact */
    AD_TRACED_TERM,   /* the term of reduction `which` */
    AD_TRACED_WHERE,  /* the condition from here on; only the body's tape has these */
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

/* An open ad_where_begin. */
typedef struct ad_condition {
    ad_real holds;   /* it and all those around it */
    uint64_t region; /* the opener of the inner loop or branch in which it began, or 0 */
} ad_condition;

/* What a body did, and the state of tracing it. */
typedef struct ad_trace {
    AD_VECTOR(ad_traced_op) ops;
    AD_VECTOR(double) numbers;   /* the constants, and then the values of the captures */
    AD_VECTOR(ad_real) captures; /* the active scalars of the enclosing recording that it uses */
    AD_VECTOR(ad_view) views;    /* by slot; they are held, and all different */
    AD_VECTOR(ad_condition) conditions;
    size_t rank;
    const ad_op *operations; /* of the reductions */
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

/* Returns the number that holds the value of the first capture. */
static inline uint32_t ad_trace_first_capture(const ad_trace *trace)
{
    return (uint32_t)(trace->numbers.count - trace->captures.count);
}

/* Returns the operation that combines the terms with this number. Those of tangents are summed. */
static inline ad_op ad_trace_reduction(const ad_trace *trace, size_t term)
{
    return term < trace->reductions ? trace->operations[term] : AD_OP_ADD;
}

/* On the body's tape, a node with a code of its own is an AD_CODE_LINEAR. Its first operand is this
 * constant, which gives the code and `which`. */
static inline double ad_traced_tag(ad_traced_op op)
{
    return (double)((uint64_t)op.which << 16 | op.code);
}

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
ad_status ad_trace_encode(const ad_tape *tape, ad_trace *trace);

#endif
