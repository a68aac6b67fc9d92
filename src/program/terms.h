/* The products and sums of the chain rule. Signs are carried along, so that they end
 * up in a subtraction and cost nothing. */
#ifndef AD_PROGRAM_TERMS_H
#define AD_PROGRAM_TERMS_H

#include "program/builder.h"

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

/* Zero wins. */
static inline ad_term ad_term_product(ad_builder *builder, ad_term x, ad_term y)
{
    ad_term product = ad_term_of(builder, ad_emit_op(builder, AD_OP_MULZ, x.ref, y.ref, 0));
    product.negative ^= x.negative ^ y.negative;
    return product;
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
