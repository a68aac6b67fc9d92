/* Expands the table's rules to instructions: each row becomes a function on
 * symbols, called NAME. K needs a variable `builder` in scope. */
#ifndef AD_IR_SYMBOLIC_H
#define AD_IR_SYMBOLIC_H

#include "ir/builder.h"

#include <math.h>

typedef struct ad_symbol {
    ad_builder *builder;
    ad_ref ref;
} ad_symbol;

#define AD_SYMBOL(ref) ((ad_symbol){builder, ref})
#define K(number) AD_SYMBOL(ad_emit_constant(builder, number))
#define IF SELECT

#define AD_SYMBOLS_1 ad_symbol a
#define AD_SYMBOLS_2 ad_symbol a, ad_symbol b
#define AD_SYMBOLS_3 ad_symbol a, ad_symbol b, ad_symbol c
#define AD_REFS_1 a.ref, 0, 0
#define AD_REFS_2 a.ref, b.ref, 0
#define AD_REFS_3 a.ref, b.ref, c.ref

#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    static inline __attribute__((unused)) ad_symbol NAME(AD_BY_SHAPE(shape, AD_SYMBOLS_))          \
    {                                                                                              \
        ad_builder *builder = a.builder;                                                           \
        return AD_SYMBOL(ad_emit_op(builder, AD_OP_##NAME, AD_BY_SHAPE(shape, AD_REFS_)));         \
    }
#define COMPOSITE PRIMITIVE
#include "ops/table.def"

#endif
