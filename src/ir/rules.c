/* Turns the rules of table.def into instructions: the value of each composite, and each slope of
 * every operation. symbolic.h makes a rule such as MUL(K(2), a) a C expression that writes code. */
#include "ir/symbolic.h"

ad_ref ad_emit_composite(ad_builder *builder, ad_op op, const ad_ref args[3])
{
    const ad_expr a = AD_EXPR(args[0]), b = AD_EXPR(args[1]), c = AD_EXPR(args[2]);
#define PRIMITIVE(...)
#define COMPOSITE(NAME, name, shape, cost, flags, value, ...)                                      \
    if (op == AD_OP_##NAME)                                                                        \
        return (value).ref;
#include "ops/table.def"
    return AD_REF_NONE;
}

/* Writes one slope of y = op(a, b, c). Each row gets three such functions, name_for_a and so on. */
typedef ad_expr slope_rule(ad_builder *builder, ad_expr a, ad_expr b, ad_expr y, ad_expr c);

#define SLOPE(function, rule)                                                                      \
    static ad_expr function(ad_builder *builder, ad_expr a, ad_expr b, ad_expr y, ad_expr c)       \
    {                                                                                              \
        (void)builder, (void)a, (void)b, (void)c, (void)y;                                         \
        return rule;                                                                               \
    }
#define PRIMITIVE(NAME, name, shape, cost, flags, value, for_a, for_b, for_c)                      \
    SLOPE(name##_for_a, for_a) SLOPE(name##_for_b, for_b) SLOPE(name##_for_c, for_c)
#define COMPOSITE PRIMITIVE
#include "ops/table.def"

static slope_rule *const slopes[AD_OP_COUNT][3] = {
#define PRIMITIVE(NAME, name, ...) {name##_for_a, name##_for_b, name##_for_c},
#define COMPOSITE PRIMITIVE
#include "ops/table.def"
};

ad_ref ad_emit_slope(ad_builder *builder, ad_op op, const ad_ref args[3], ad_ref y, int k)
{
    return slopes[op][k](builder, AD_EXPR(args[0]), AD_EXPR(args[1]), AD_EXPR(y), AD_EXPR(args[2]))
        .ref;
}
