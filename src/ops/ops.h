/* The operations of table.def, by number. */
#ifndef AD_OPS_OPS_H
#define AD_OPS_OPS_H

typedef enum ad_op {
#define PRIMITIVE(NAME, ...) AD_OP_##NAME,
#define COMPOSITE PRIMITIVE
#include "ops/table.def"
    AD_OP_COUNT
} ad_op;

/* Picks by arity: AD_BY_SHAPE(shape, F)(...) is F1(...), F2(...) or F3(...). */
#define AD_BY_SHAPE(shape, prefix) AD_ARITY_##shape(prefix)
#define AD_ARITY_UNARY(prefix) prefix##1
#define AD_ARITY_BINARY(prefix) prefix##2
#define AD_ARITY_WITH_INT(prefix) prefix##2
#define AD_ARITY_TERNARY(prefix) prefix##3
#define AD_ARITY_INNER_1(prefix) prefix##1
#define AD_ARITY_INNER_2(prefix) prefix##2
#define AD_ARITY_INNER_3(prefix) prefix##3

/* Device code has no headers, and may not declare functions of the host. */
#ifndef __CUDACC__
#include <stdbool.h>

typedef struct ad_op_info {
    const char *name;
    int arity;
    bool composite;
} ad_op_info;

extern const ad_op_info ad_ops[AD_OP_COUNT];

/* Whether the value comes from a function that libraries round in different ways, as they do exp.
 * All other operations have the same bits on every executor. */
bool ad_op_is_approximate(ad_op op);

/* Operands beyond the arity are ignored. */
double ad_op_value(ad_op op, double a, double b, double c);
#endif

#endif
