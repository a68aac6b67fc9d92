/* The elementwise operations of table.def: their numbers and their properties. This file is also
 * compiled for the GPU. */
#ifndef AD_OPS_OPS_H
#define AD_OPS_OPS_H

/* The number of each row of the table: AD_OP_ADD, AD_OP_SUB and so on. */
typedef enum ad_op {
#define PRIMITIVE(NAME, ...) AD_OP_##NAME,
#define COMPOSITE PRIMITIVE
#include "ops/table.def"
    AD_OP_COUNT
} ad_op;

/* Pastes the arity of a row's shape onto a prefix: AD_BY_SHAPE(BINARY, F) is F2. With an empty
 * prefix it is the arity itself. */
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

/* The flags of a row of the table. */
enum {
    /* It is +, -, *, / or negation. */
    AD_BASIC = 1 << 0,
    /* It is a polynomial in its operands, so integers give an integer. */
    AD_POLYNOMIAL = 1 << 1,
    /* Its two operands may be swapped. */
    AD_COMMUTES = 1 << 2,
    /* Math libraries round it in different ways, as they do exp. Every other operation has the
     * same bits on every executor. */
    AD_APPROXIMATE = 1 << 3,
    /* A NaN in any operand makes the result NaN, unless a repair (see AD_REPAIRED) drops it. Only
     * the arithmetic that derivative code is made of has this flag: see ir/passes/relax.h. */
    AD_PASSES_NAN = 1 << 4,
    /* It holds a product that is repaired to 0 where a factor of 0 meets an infinity or a NaN. */
    AD_REPAIRED = 1 << 5,
    /* Its slopes are 0 everywhere. */
    AD_FLAT = 1 << 6,
    /* It rounds to an integer. */
    AD_ROUNDS = 1 << 7,
    /* Its result is 0 or 1. */
    AD_BOOLEAN = 1 << 8,
    /* It is one of C's six comparisons. */
    AD_COMPARISON = 1 << 9,
    /* It is and, or or not: it asks only whether its operands are 0. */
    AD_LOGICAL = 1 << 10,
    /* Its slope dies out like exp(-x^2) in a tail. */
    AD_GAUSSIAN_TAIL = 1 << 11,
    /* An operand that grows like a power gives no result that does, because the function is
     * exponential, saturates exponentially, or is NaN at infinity. See singular.h. */
    AD_ABSORBS_POLES = 1 << 12,
    /* It brings an infinite operand back at the rate of a power, as atan does, or makes of it what
     * an exponential can undo, as log does. See singular.h. */
    AD_INVERTS_POLES = 1 << 13
};

/* What the table says of an operation, besides its value and its slopes. */
typedef struct ad_op_info {
    const char *name;
    int arity;
    unsigned cost; /* in multiplications */
    unsigned flags;
    bool composite; /* it is rewritten into primitives before an executor sees it */
} ad_op_info;

/* The table, indexed by ad_op. */
extern const ad_op_info ad_ops[AD_OP_COUNT];

/* Whether the operation has any of the flags. The codes of a tape's other nodes follow those of the
 * table; they may be passed too, and have no flags. */
static inline bool ad_op_has(unsigned op, unsigned flags)
{
    return op < AD_OP_COUNT && (ad_ops[op].flags & flags) != 0;
}

/* Computes op(a, b, c) with the host's libm. Operands beyond the arity are ignored. */
double ad_op_value(ad_op op, double a, double b, double c);
#endif

#endif
