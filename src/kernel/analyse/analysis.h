/* Analysis turns the trace of a parallel loop into a body (kernel/loop.h). This is the state that
 * its steps share. They are, in order:
 *
 *     translate.c           writes the trace as raw code (raw.h)
 *     raw_forwarding.c      prepares long raw code for having its C loops rolled up
 *     resolve.c             writes the body from that, with the help of
 *       affine.c            which recognises indices such as 2 * i + 1,
 *       whole_numbers.c     which computes other indices in integers,
 *       accesses.c          which finds where elements lie, and which are the same, and
 *       store_forwarding.c  which gives each element one load and one store
 *     bounds.c              proves accesses in range where it can
 *     index_faults.c        checks the others at run time
 *     integers.c            keeps integers exact, or adds a check at run time
 *
 * The last two copy the code into a new builder, since a region cannot be added to once it ends. */
#ifndef AD_KERNEL_ANALYSE_ANALYSIS_H
#define AD_KERNEL_ANALYSE_ANALYSIS_H

#include "kernel/body.h"
#include "kernel/trace/trace.h"

/* A value of the body, and what is known of it as an index. */
typedef struct ad_body_value {
    ad_ref ref;
    /* It is an integer from `least` to `most`, which are infinite if they are not below 2^53. */
    bool is_whole;
    bool has_integer; /* `integer` is that integer; otherwise `affine` gives it */
    bool is_affine;   /* in the item's index and the counters of the open loops */
    ad_ref integer;
    double least, most;
    ad_affine affine;
} ad_body_value;

/* What a region does with an element. */
enum {
    AD_ELEMENT_LOADED = 1,
    AD_ELEMENT_ASSIGNED = 2,
    AD_ELEMENT_ADDED_TO = 4
};

/* What an item has done so far to the element of one access. */
typedef struct ad_element {
    ad_ref row;     /* the row operand, if the access has one */
    ad_ref inside;  /* whether the element is in range */
    ad_ref loaded;  /* its value before the loop; 0 until that is asked for */
    ad_ref integer; /* the same as an integer, in a view of those */
    ad_ref written; /* whether the item has stored to it */
    ad_ref value;   /* what it has stored; while `adds`, what it has added */
    bool adds;      /* the item has only added, and has not loaded */
    bool has_added; /* it has added at some time, even if that became an assignment */
    /* `value` is right where the item has not stored, too: it is 0 while `adds`, or `loaded`. */
    bool is_complete;
    bool is_closed;              /* the region that it belongs to has ended */
    int depth;                   /* of the innermost region in which this state may be used */
    unsigned uses;               /* what the region that is being opened does with it */
    uint32_t next;               /* the element before it with the same hash, plus 1, or 0 */
    ad_ref indices[AD_MAX_RANK]; /* those of its indices that are not affine */
} ad_element;

/* The regions that are open. */
typedef struct ad_nest {
    ad_box box; /* the items, and in the dimensions after those, the counters of the loops */
    int depth, loops;
    /* As in ad_access. */
    bool certain;
    double turns;
} ad_nest;

/* A body that is being written. */
typedef struct ad_analysis {
    ad_builder *builder;
    ad_body *body;
    const ad_view *views;           /* by slot */
    const bool *is_written;         /* by slot: the body stores to its buffer */
    AD_VECTOR(ad_element) elements; /* by access */
    /* A hash table with chaining. An entry is its newest element plus 1, or 0. */
    uint32_t *buckets;
    size_t bucket_count;
    ad_nest nest;
    bool has_regions;
    ad_ref one; /* the constant 1, which also means true */
} ad_analysis;

/* Writes a load from a port that is not an element, such as an index or a number. */
static inline ad_ref ad_analysis_input(ad_analysis *a, ad_body_port port)
{
    return ad_body_load(a->body, a->builder, port, 0, 0);
}

/* Writes the body's code from the trace's raw code. */
ad_status ad_analysis_resolve(ad_analysis *a, const ad_trace *trace, const ad_ir *raw);

/* Returns a value that is affine, with its range in the open regions. Its ref is not set. */
ad_body_value ad_affine_value(const ad_analysis *a, ad_affine affine);

/* Returns op(x[0], x[1], x[2]) as an affine function, if it is one. The result's ref is not set. */
ad_body_value ad_affine_result(const ad_analysis *a, ad_op op, const ad_body_value *x);

/* Whether the function depends on the counter of an inner loop. */
bool ad_affine_has_counter(const ad_analysis *a, const ad_affine *affine);

/* If the operation compares affine values whose difference depends on at most one dimension of the
 * items, writes it as a test of that index against a bound, and returns true. */
bool ad_compare_indices(ad_analysis *a, ad_op op, const ad_body_value *x, ad_ref *result);

/* Writes the test affine >= 0, for a function of at most one dimension of the items. */
ad_ref ad_analysis_not_negative(ad_analysis *a, const ad_affine *affine);

/* Writes an integer that need not be part of the compiled code. */
ad_ref ad_analysis_integer_literal(ad_analysis *a, int64_t value);

/* Writes the value as an integer. One that is not whole loses its fraction. */
ad_ref ad_analysis_integer_of(ad_analysis *a, const ad_body_value *x);

/* Writes an AD_APPLY or an AD_INTEGER of the raw code, whose operands have the values x. */
ad_body_value ad_analysis_compute(ad_analysis *a, const ad_instr *instr, const ad_body_value *x);

/* Finds the state of the element at these indices, or adds an access for it. Returns NULL after a
 * failure. */
ad_element *ad_element_at(ad_analysis *a, uint32_t slot, const ad_body_value *index);

/* Returns the value of the element, as the item sees it at this point. */
ad_body_value ad_element_load(ad_analysis *a, ad_element *element);

/* Notes an assignment or an addition, which is made where the mask holds. */
void ad_element_store(ad_analysis *a, ad_element *element, ad_ref value, ad_ref mask, bool adds);

/* Before a region opens, brings the element into a state that its `uses` there keep from turn to
 * turn. The region must then carry `value` and `written`, if it stores to the element. */
void ad_element_prepare(ad_analysis *a, ad_element *element);

/* Closes the elements from `first` on, with one store for each that the item has changed. */
void ad_elements_flush(ad_analysis *a, size_t first);

/* Makes the loop fail if the condition holds for any item. `fault` is one of those in
 * kernel/body.h. */
void ad_analysis_add_fault(ad_analysis *a, uint32_t fault, ad_ref condition);

/* Moves the code that has been written to *source, and starts the builder afresh to copy it. */
void ad_analysis_restart(ad_analysis *a, ad_ir *source);

/* Narrows each access's domain to the items that need it. Refuses an index that is sure to be out
 * of range, and adds a fault for one that may be. */
ad_status ad_analysis_check_bounds(ad_analysis *a);

/* Adds the faults for integers that do not fit or would be rounded, and keeps those that are only
 * copied as integers. It must follow the check of bounds, which would otherwise take these tests
 * for real uses of the elements. */
ad_status ad_analysis_check_integers(ad_analysis *a);

#endif
