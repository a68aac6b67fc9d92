/* The range test and the error messages for integers that a parallel loop stores. */
#include "kernel/integers.h"

ad_status ad_fail_integer_overflow(void)
{
    return ad_fail(
        AD_ERROR_ARGUMENT,
        "a value stored in a view of integers, or a total there, is NaN or too large for its type; "
        "limit it with ad_fmin and ad_fmax, or use a wider or floating type");
}

ad_status ad_fail_integer_rounded(void)
{
    return ad_fail(AD_ERROR_ARGUMENT,
                   "arithmetic on integers reaches 2^53 in an operand or a result, where doubles "
                   "skip integers; subtract an offset beforehand, or round them with ad_deep_copy "
                   "to a float64 view");
}

ad_ref ad_emit_overflows(ad_builder *builder, ad_ref value, ad_type type)
{
    const double limit = type == AD_INT32 ? 0x1p31 : 0x1p63;
    const ad_ref low = ad_emit_constant(builder, -limit), high = ad_emit_constant(builder, limit);
    const ad_ref above = ad_emit_op(builder, AD_OP_LE, low, value, 0);
    const ad_ref below = ad_emit_op(builder, AD_OP_LT, value, high, 0);
    return ad_emit_op(builder, AD_OP_NOT, ad_emit_op(builder, AD_OP_AND, above, below, 0), 0, 0);
}
