/* Lets code be written as formulas. Each row of table.def becomes a C function with the row's NAME,
 * which takes expressions and emits the operation:
 *
 *     ad_expr y = MUL(K(2), SIN(x));       writes a sine and a product
 *
 * K and AD_EXPR need a variable `builder` in scope. ops/scalar.h gives the same names to functions
 * on doubles, so a file can include only one of the two. */
#ifndef AD_IR_SYMBOLIC_H
#define AD_IR_SYMBOLIC_H

#include "ir/builder.h"

#include <math.h>

/* A value, with the builder that holds it. */
typedef struct ad_expr {
    ad_builder *builder;
    ad_ref ref;
} ad_expr;

/* The expression for an ad_ref, that for a constant, and the choice that rules write as IF. */
#define AD_EXPR(value) ((ad_expr){.builder = builder, .ref = (value)})
#define K(number) AD_EXPR(ad_emit_constant(builder, number))
#define IF SELECT

/* By arity: the parameters of a row's function, and the operands that it emits. */
#define AD_EXPRS_1 ad_expr a
#define AD_EXPRS_2 ad_expr a, ad_expr b
#define AD_EXPRS_3 ad_expr a, ad_expr b, ad_expr c
#define AD_REFS_1 a.ref, AD_REF_UNUSED, AD_REF_UNUSED
#define AD_REFS_2 a.ref, b.ref, AD_REF_UNUSED
#define AD_REFS_3 a.ref, b.ref, c.ref

#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    static inline __attribute__((unused)) ad_expr NAME(AD_BY_SHAPE(shape, AD_EXPRS_))              \
    {                                                                                              \
        ad_builder *builder = a.builder;                                                           \
        return AD_EXPR(ad_emit_op(builder, AD_OP_##NAME, AD_BY_SHAPE(shape, AD_REFS_)));           \
    }
#define COMPOSITE PRIMITIVE
#include "ops/table.def"

#endif
