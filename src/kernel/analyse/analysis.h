/* The state in which a trace becomes a body. */
#ifndef AD_KERNEL_ANALYSE_ANALYSIS_H
#define AD_KERNEL_ANALYSE_ANALYSIS_H

#include "kernel/body.h"
#include "kernel/trace/trace.h"

/* A traced value, and what it is in terms of the indices. */
typedef struct ad_body_value {
    ad_ref ref;
    bool is_affine;
    ad_affine form;
} ad_body_value;

/* What an item has done so far to the element of one access. */
typedef struct ad_element {
    ad_ref row, inside; /* `inside` is whether it is in range */
    ad_ref loaded;      /* its value before the loop; 0 until that is asked for */
    ad_ref written;     /* whether the item has stored to it */
    ad_ref value;       /* what it has stored; while `adds`, what it has added */
    bool adds;
    bool has_added;              /* at any time, even if that is now part of an assignment */
    ad_ref indices[AD_MAX_RANK]; /* those that are not affine */
} ad_element;

typedef struct ad_analysis {
    ad_builder *builder;
    ad_body *body;
    const ad_view *views;
    AD_VECTOR(ad_element) elements; /* by access */
    ad_ref one;
    ad_ref inexact_integer; /* whether a result that the body marked as an exact integer reaches
                               2^53 */
} ad_analysis;

static inline ad_ref ad_analysis_input(ad_analysis *a, ad_body_port port)
{
    return ad_body_load(a->body, a->builder, port, 0, 0);
}

ad_status ad_analysis_translate(ad_analysis *a, const ad_trace *trace);

ad_body_value ad_affine_result(const ad_analysis *a, ad_op op, const ad_body_value *x);

bool ad_compare_indices(ad_analysis *a, ad_op op, const ad_body_value *x, ad_ref *result);

/* Whether the form, which depends on one dimension at most, is not negative. */
ad_ref ad_analysis_not_negative(ad_analysis *a, const ad_affine *form);

/* These take the indices, which a store's value and condition follow. */
ad_ref ad_element_load(ad_analysis *a, uint32_t slot, const ad_body_value *operands);
void ad_element_store(ad_analysis *a, uint32_t slot, const ad_body_value *operands, bool adds);

/* Writes the item's stores, once it has made them all. */
void ad_elements_flush(ad_analysis *a);

/* Makes the loop fail if the condition holds for any item. */
void ad_analysis_add_fault(ad_analysis *a, uint32_t fault, ad_ref condition);

/* Narrows each access's domain to where it is needed, and deals with indices out of range. */
ad_status ad_analysis_check_bounds(ad_analysis *a);

ad_status ad_analysis_guard_integers(ad_analysis *a);

#endif
