/* Code computes in doubles, which hold every integer only up to 2^53. This is the test by which it
 * notices a 64-bit integer that may have been rounded. */
#ifndef AD_IR_INTEGERS_H
#define AD_IR_INTEGERS_H

#include "ir/builder.h"

/* A double of this size or more may be an integer that was rounded: 2^53 + 1 rounds to it. */
#define AD_EXACT_INTEGER_LIMIT 0x1p53

/* Gives 1 where the magnitude of the value is that limit or more, and 0 elsewhere. */
static inline ad_ref ad_emit_exceeds_exact_integers(ad_builder *builder, ad_ref value)
{
    const ad_ref limit = ad_emit_constant(builder, AD_EXACT_INTEGER_LIMIT);
    return ad_emit_binary(builder, AD_OP_LE, limit, ad_emit_unary(builder, AD_OP_FABS, value));
}

#endif
