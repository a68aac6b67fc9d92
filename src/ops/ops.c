#include "ops/scalar.h"

const ad_op_info ad_ops[AD_OP_COUNT] = {
#define PRIMITIVE(NAME, name, shape, ...) {#name, AD_BY_SHAPE(shape, ), false},
#define COMPOSITE(NAME, name, shape, ...) {#name, AD_BY_SHAPE(shape, ), true},
#include "ops/table.def"
};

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
