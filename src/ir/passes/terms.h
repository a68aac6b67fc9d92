/* The products and sums of the chain rule. Signs are carried along, so that they end
 * up in a subtraction and cost nothing. */
#ifndef AD_IR_PASSES_TERMS_H
#define AD_IR_PASSES_TERMS_H

#include "ir/builder.h"

#include <math.h>

/* All-zero bytes are the term 0. */
typedef struct ad_term {
    ad_ref ref;
    bool negative;
} ad_term;

static inline ad_term ad_term_of(const ad_builder *builder, ad_ref ref)
{
    const ad_instr *instr = ad_builder_at(builder, ref);
    return ad_applies(instr, AD_OP_NEG) ? (ad_term){instr->args[0], true} : (ad_term){ref, false};
}

static inline ad_ref ad_term_value(ad_builder *builder, ad_term x)
{
    return x.negative && x.ref ? ad_emit_op(builder, AD_OP_NEG, x.ref, 0, 0) : x.ref;
}

/* 0 if either factor is, even against infinity or NaN. */
static inline ad_term ad_term_product(ad_builder *builder, ad_term x, ad_term y)
{
    ad_term product = ad_term_of(builder, ad_emit_op(builder, AD_OP_MULZ, x.ref, y.ref, 0));
    product.negative ^= x.negative ^ y.negative;
    return product;
}

/* 0 if the inner factor is, or the mask. An outer factor of 0 gives NaN against infinity. */
static inline ad_term ad_term_chain(ad_builder *builder, ad_term outer, ad_term inner, ad_ref mask)
{
    if (!mask || !inner.ref)
        return (ad_term){0};
    const ad_instr *factor = ad_builder_at(builder, inner.ref);
    if (ad_builder_at(builder, outer.ref)->kind == AD_CONSTANT ||
        (factor->kind == AD_CONSTANT && isfinite(factor->constant)))
        return ad_term_product(builder, outer, inner);
    if (ad_builder_at(builder, mask)->kind != AD_CONSTANT)
        inner.ref = ad_emit_op(builder, AD_OP_MASK, inner.ref, mask, 0);
    return (ad_term){ad_emit_op(builder, AD_OP_CHAIN, outer.ref, inner.ref, 0),
                     outer.negative != inner.negative};
}

static inline ad_term ad_term_sum(ad_builder *builder, ad_term x, ad_term y)
{
    if (!x.ref || !y.ref)
        return x.ref ? x : y;
    if (x.negative == y.negative)
        return (ad_term){ad_emit_op(builder, AD_OP_ADD, x.ref, y.ref, 0), x.negative};
    return (ad_term){y.negative ? ad_emit_op(builder, AD_OP_SUB, x.ref, y.ref, 0)
                                : ad_emit_op(builder, AD_OP_SUB, y.ref, x.ref, 0),
                     false};
}

#endif
