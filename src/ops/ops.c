#include "ops/scalar.h"

const ad_op_info ad_ops[AD_OP_COUNT] = {
#define PRIMITIVE(NAME, name, shape, ...) {#name, AD_BY_SHAPE(shape, ), false},
#define COMPOSITE(NAME, name, shape, ...) {#name, AD_BY_SHAPE(shape, ), true},
#include "ops/table.def"
};

bool ad_op_is_approximate(ad_op op)
{
    static const bool approximate[AD_OP_COUNT] = {
        [AD_OP_SIN] = true,        [AD_OP_COS] = true,        [AD_OP_TAN] = true,
        [AD_OP_ASIN] = true,       [AD_OP_ACOS] = true,       [AD_OP_ATAN] = true,
        [AD_OP_ATAN2] = true,      [AD_OP_SINH] = true,       [AD_OP_COSH] = true,
        [AD_OP_TANH] = true,       [AD_OP_ASINH] = true,      [AD_OP_ACOSH] = true,
        [AD_OP_ATANH] = true,      [AD_OP_EXP] = true,        [AD_OP_EXP2] = true,
        [AD_OP_EXPM1] = true,      [AD_OP_LOG] = true,        [AD_OP_LOG2] = true,
        [AD_OP_LOG10] = true,      [AD_OP_LOG1P] = true,      [AD_OP_CBRT] = true,
        [AD_OP_HYPOT] = true,      [AD_OP_POW] = true,        [AD_OP_ERF] = true,
        [AD_OP_ERFC] = true,       [AD_OP_LGAMMA] = true,     [AD_OP_TGAMMA] = true,
        [AD_OP_DIGAMMA] = true,    [AD_OP_SIGMOID] = true,    [AD_OP_SOFTPLUS] = true,
        [AD_OP_LOGADDEXP] = true,  [AD_OP_NORMCDF] = true,    [AD_OP_NORMPDF] = true,
        [AD_OP_NORMCDFINV] = true, [AD_OP_NORMLOGCDF] = true, [AD_OP_LOGISTIC_PDF] = true,
        [AD_OP_POLYGAMMA] = true,  [AD_OP_MILLS] = true,      [AD_OP_MILLS_EXCESS] = true};
    return approximate[op];
}

double ad_op_value(ad_op op, double a, double b, double c)
{
    switch (op) {
#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    case AD_OP_##NAME:                                                                             \
        return AD_CALL(NAME, shape, a, b, c);
#define COMPOSITE PRIMITIVE
#include "ops/table.def"
    case AD_OP_COUNT:
        break;
    }
    return NAN;
}
