/* Code computes in doubles, but views may hold integers. This keeps them exact, or makes the loop
 * fail. */
#ifndef AD_KERNEL_INTEGERS_H
#define AD_KERNEL_INTEGERS_H

#include "ir/builder.h"
#include "view/view.h"

/* Cuts a term in the middle of its 53 bits. The sums of both halves are exact for 2^26 terms. */
#define AD_INTEGER_SPLIT 0x1p27

static inline bool ad_holds_integers(const ad_view *view)
{
    return view->spec.type == AD_INT32 || view->spec.type == AD_INT64;
}

/* Whether the value is NaN or outside the range of the integer type. C leaves the conversion of
 * such a value undefined, and executors differ on it. */
ad_ref ad_emit_overflows(ad_builder *builder, ad_ref value, ad_type type);

/* The errors for AD_FAULT_INTEGER and AD_FAULT_ROUNDED. */
ad_status ad_fail_integer_overflow(void);
ad_status ad_fail_integer_rounded(void);

#endif
