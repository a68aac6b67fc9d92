/* Expands the table's rules to instructions: each row becomes a function on
 * symbols, called NAME. K needs a variable `builder` in scope. */
#ifndef AD_IR_SYMBOLIC_H
#define AD_IR_SYMBOLIC_H

#include "ir/builder.h"

#include <math.h>

typedef struct ad_expr {
    ad_builder *builder;
    ad_ref ref;
} ad_expr;

#define AD_EXPR(ref) ((ad_expr){builder, ref})
#define K(number) AD_EXPR(ad_emit_constant(builder, number))
#define IF SELECT

#define AD_EXPRS_1 ad_expr a
#define AD_EXPRS_2 ad_expr a, ad_expr b
#define AD_EXPRS_3 ad_expr a, ad_expr b, ad_expr c
#define AD_REFS_1 a.ref, 0, 0
#define AD_REFS_2 a.ref, b.ref, 0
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
