/* The properties and the values of table.def's rows, for code that has an operation's number. */
#include "ops/scalar.h"

const ad_op_info ad_ops[AD_OP_COUNT] = {
#define ROW(is_composite, NAME, its_name, shape, its_cost, its_flags, ...)                         \
    [AD_OP_##NAME] = {.name = #its_name,                                                           \
                      .arity = AD_BY_SHAPE(shape, ),                                               \
                      .cost = (its_cost),                                                          \
                      .flags = (its_flags),                                                        \
                      .composite = (is_composite)},
#define PRIMITIVE(...) ROW(false, __VA_ARGS__)
#define COMPOSITE(...) ROW(true, __VA_ARGS__)
#include "ops/table.def"
};

double ad_op_value(ad_op op, double a, double b, double c)
{
    switch (op) {
#define PRIMITIVE(NAME, name, shape, ...)                                                          \
    case AD_OP_##NAME:                                                                             \
        return AD_CALL_ROW(NAME, shape, a, b, c);
#define COMPOSITE PRIMITIVE
#include "ops/table.def"
    case AD_OP_COUNT:
        break;
    }
    return NAN;
}
