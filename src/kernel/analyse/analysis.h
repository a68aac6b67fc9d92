/* Analysis turns the trace of a parallel loop into a body (kernel/loop.h). This is the state that
 * its steps share. All write into one builder, in this order:
 *
 *     translate.c           writes IR for each node of the trace, with the help of
 *       affine.c            which recognises indices such as 2 * i + 1, and
 *       store_forwarding.c  which gives each element one load and one store
 *     bounds.c              proves accesses in range, or adds a check at run time
 *     integers.c            keeps integers exact, or adds a check at run time
 */
#ifndef AD_KERNEL_ANALYSE_ANALYSIS_H
#define AD_KERNEL_ANALYSE_ANALYSIS_H

#include "kernel/body.h"
#include "kernel/trace/trace.h"

/* A value of the body: its name in the IR and, if it is affine in the item's index, that
 * function. */
typedef struct ad_body_value {
    ad_ref ref;
    bool is_affine;
    ad_affine affine;
} ad_body_value;

/* What an item has done so far to the element of one access. */
typedef struct ad_element {
    ad_ref row;                  /* the row operand, if the access is indirect */
    ad_ref inside;               /* whether the element is in range */
    ad_ref loaded;               /* its value before the loop; 0 until that is asked for */
    ad_ref written;              /* whether the item has stored to it */
    ad_ref value;                /* what it has stored; while `adds`, what it has added */
    bool adds;                   /* the item has only added, and has not loaded */
    bool has_added;              /* it has added at some time, even if that became an assignment */
    ad_ref indices[AD_MAX_RANK]; /* those of its indices that are not affine */
} ad_element;

/* A body that is being written. */
typedef struct ad_analysis {
    ad_builder *builder;
    ad_body *body;
    const ad_view *views;           /* by slot */
    AD_VECTOR(ad_element) elements; /* by access */
    ad_ref one;                     /* the constant 1, which also means true */
    ad_ref inexact_integer;         /* whether a value given to ad_require_exact reaches 2^53 */
} ad_analysis;

/* Writes a load from a port that is not an element, such as an index or a number. */
static inline ad_ref ad_analysis_input(ad_analysis *a, ad_body_port port)
{
    return ad_body_load(a->body, a->builder, port, 0, 0);
}

/* Writes the code for all nodes of the trace. Stores to views wait for ad_elements_flush. */
ad_status ad_analysis_translate(ad_analysis *a, const ad_trace *trace);

/* Returns op(x[0], x[1], x[2]) as an affine function, if it is one. The result's ref is not set. */
ad_body_value ad_affine_result(const ad_analysis *a, ad_op op, const ad_body_value *x);

/* If the operation compares affine values whose difference depends on at most one dimension, writes
 * it as a test of that index against a bound, and returns true. */
bool ad_compare_indices(ad_analysis *a, ad_op op, const ad_body_value *x, ad_ref *result);

/* Writes the test affine >= 0, for a function that depends on at most one dimension. */
ad_ref ad_analysis_not_negative(ad_analysis *a, const ad_affine *affine);

/* Returns the value of the element at the indices in `operands`, as the item sees it at this
 * point. */
ad_ref ad_element_load(ad_analysis *a, uint32_t slot, const ad_body_value *operands);

/* Notes an assignment or an addition. The operands are the indices, the value and the condition. */
void ad_element_store(ad_analysis *a, uint32_t slot, const ad_body_value *operands, bool adds);

/* Writes one store for each element that the item has changed. */
void ad_elements_flush(ad_analysis *a);

/* Makes the loop fail if the condition holds for any item. `fault` is one of those in
 * kernel/body.h. */
void ad_analysis_add_fault(ad_analysis *a, uint32_t fault, ad_ref condition);

/* Narrows each access's domain to the items that need it. Refuses an index that is sure to be out
 * of range, and adds a fault for one that may be. */
ad_status ad_analysis_check_bounds(ad_analysis *a);

/* Adds the faults for integers that do not fit or would be rounded, and moves those that are only
 * copied as raw bits. It must follow the check of bounds, which would otherwise take these tests
 * for real uses of the elements. */
ad_status ad_analysis_check_integers(ad_analysis *a);

#endif
