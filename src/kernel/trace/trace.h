/* One run of a loop's body on symbolic indices. Its marks say what the body
 * does; its numbers and views are the arguments, and change nothing in them. */
#ifndef AD_KERNEL_TRACE_TRACE_H
#define AD_KERNEL_TRACE_TRACE_H

#include "tape/tape.h"
#include "view/view.h"

#include <adtape/loop.h>

enum {
    AD_MAX_REDUCTIONS = 32,
    AD_MAX_TERMS = 1024 /* those, and their tangents */
};

/* Marks are in postfix order: operands, then the node that takes them all. Codes
 * below these are the tape's operations. Nodes are numbered from 0, and the
 * indices come first. */
enum {
    AD_TRACED_INDEX = 256,
    AD_TRACED_CAPTURE, /* number `which`, an active scalar */
    AD_TRACED_LOAD,    /* indices, from view `which` */
    AD_TRACED_ASSIGN,  /* indices, a value and a condition, into view `which` */
    AD_TRACED_ADD,     /* likewise */
    AD_TRACED_EXACT,   /* a value and a condition; see ad_require_exact */
    AD_TRACED_TERM,    /* of the next reduction; `which` is its operation */
    /* Operands. */
    AD_TRACED_NODE,    /* node `which` */
    AD_TRACED_NUMBER,  /* number `which` */
    AD_TRACED_LITERAL, /* a constant that analysis may need: in an index, say */
};

typedef struct ad_traced_op {
    uint32_t code, which;
    double literal;
} ad_traced_op;

typedef struct ad_capture {
    ad_real value;
    uint32_t number;
} ad_capture;

typedef struct ad_trace {
    AD_VECTOR(ad_traced_op) ops;
    AD_VECTOR(double) numbers;
    AD_VECTOR(ad_capture) captures;
    AD_VECTOR(ad_view) views;         /* held, and all different */
    AD_VECTOR(ad_traced_op) accesses; /* while the body runs */
    AD_VECTOR(ad_real) conditions;
    /* While the body runs: its terms, and what they held when the outermost condition opened. */
    const ad_real *open_terms;
    ad_real *unmasked_terms;
    size_t reductions;
    /* After the reductions' own terms come the tangents of those with a bit here. */
    uint32_t with_tangents;
    size_t terms, tangents;
    bool has_derivatives; /* a view has */
} ad_trace;

void ad_trace_free(ad_trace *trace);

/* The trace starts as zeros, and must be freed also after a failure. */
ad_status ad_trace_body(size_t rank, ad_reduce_function body, void *user, const ad_op *reductions,
                        size_t count, ad_trace *trace);

ad_view *ad_trace_views_with_room(const ad_trace *trace);

/* The trace of the body that this thread is in, or NULL. The next two functions need one. */
ad_trace *ad_trace_current(void);

/* The space of the views that the open body has used; the host's if there are none. */
ad_space ad_trace_space(void);

/* `value` is ignored for a load. */
ad_real ad_trace_access(int code, const ad_view *view, const ad_real *index, ad_real value);

/* Fills in the marks and numbers from the ended tape. */
ad_status ad_trace_encode(const ad_tape *tape, size_t rank, ad_trace *trace);

#endif
