/* The products and sums of the chain rule, as the adjoint and tangent passes write them.
 *
 * Many slopes are negations. A term carries its sign beside its value, so that the sign ends up in
 * a subtraction and costs no instruction. A term that is known to be 0 costs none either. */
#ifndef AD_IR_PASSES_TERMS_H
#define AD_IR_PASSES_TERMS_H

#include "ir/builder.h"

#include <math.h>

/* A value, or its negative. All-zero bytes are the term 0. */
typedef struct ad_term {
    ad_ref ref;
    bool negative;
} ad_term;

/* Whether the term is the constant 0. */
static inline bool ad_term_is_zero(ad_term x)
{
    return x.ref == AD_REF_ZERO;
}

/* The term that equals a value. If the value is a negation, that becomes the term's sign. */
static inline ad_term ad_term_of(const ad_builder *builder, ad_ref ref)
{
    const ad_instr *instr = ad_builder_at(builder, ref);
    if (ad_applies(instr, AD_OP_NEG))
        return (ad_term){.ref = instr->args[0], .negative = true};
    return (ad_term){.ref = ref};
}

/* The value that equals a term, which takes a negation if the term is negative. */
static inline ad_ref ad_term_value(ad_builder *builder, ad_term x)
{
    return x.negative && !ad_term_is_zero(x) ? ad_emit_unary(builder, AD_OP_NEG, x.ref) : x.ref;
}

/* The product that is 0 where either factor is, even if the other is infinite or NaN. */
static inline ad_term ad_term_product(ad_builder *builder, ad_term x, ad_term y)
{
    ad_term product = ad_term_of(builder, ad_emit_binary(builder, AD_OP_MULZ, x.ref, y.ref));
    product.negative ^= x.negative ^ y.negative;
    return product;
}

/* The product of an outer and an inner derivative, where the outer may be 0 by chance and the inner
 * infinite. That gives NaN, except where `mask` is 0, which says that the inner has no influence.
 * An inner factor of 0 always gives 0. A constant outer factor is never 0 by chance. */
static inline ad_term ad_term_chain(ad_builder *builder, ad_term outer, ad_term inner, ad_ref mask)
{
    if (mask == AD_REF_ZERO || ad_term_is_zero(inner))
        return (ad_term){0};
    const ad_instr *factor = ad_builder_at(builder, inner.ref);
    if (ad_builder_at(builder, outer.ref)->kind == AD_CONSTANT ||
        (factor->kind == AD_CONSTANT && isfinite(factor->constant)))
        return ad_term_product(builder, outer, inner);
    if (ad_builder_at(builder, mask)->kind != AD_CONSTANT)
        inner.ref = ad_emit_binary(builder, AD_OP_MASK, inner.ref, mask);
    return (ad_term){.ref = ad_emit_binary(builder, AD_OP_CHAIN, outer.ref, inner.ref),
                     .negative = outer.negative != inner.negative};
}

/* The sum of two terms, which is one addition or subtraction, or none if either is 0. */
static inline ad_term ad_term_sum(ad_builder *builder, ad_term x, ad_term y)
{
    if (ad_term_is_zero(x))
        return y;
    if (ad_term_is_zero(y))
        return x;
    if (x.negative == y.negative)
        return (ad_term){.ref = ad_emit_binary(builder, AD_OP_ADD, x.ref, y.ref),
                         .negative = x.negative};
    return (ad_term){.ref = y.negative ? ad_emit_binary(builder, AD_OP_SUB, x.ref, y.ref)
                                       : ad_emit_binary(builder, AD_OP_SUB, y.ref, x.ref)};
}

#endif
