/* Views of integers in parallel loops. Code computes in doubles, which hold every integer only up
 * to 2^53, so a loop either stores exact integers or fails. These are the parts that several stages
 * share; the pass that finds what to check is analyse/integers.c. */
#ifndef AD_KERNEL_INTEGERS_H
#define AD_KERNEL_INTEGERS_H

#include "ir/builder.h"
#include "view/view.h"

/* The unit at which an integer term is cut in two, in the middle of its 53 bits. If the upper and
 * the lower parts are summed separately, both sums are exact for up to 2^26 terms. */
#define AD_INTEGER_SPLIT 0x1p27

/* Whether the view's elements are integers. */
static inline bool ad_holds_integers(const ad_view *view)
{
    return view->spec.type == AD_INT32 || view->spec.type == AD_INT64;
}

/* Writes the test of whether a value is NaN or outside the range of the integer type. C leaves the
 * conversion of such a value undefined, and executors differ on it. */
ad_ref ad_emit_overflows(ad_builder *builder, ad_ref value, ad_type type);

/* These set and return the errors for AD_FAULT_INTEGER and AD_FAULT_ROUNDED of body.h. */
ad_status ad_fail_integer_overflow(void);
ad_status ad_fail_integer_rounded(void);

#endif
