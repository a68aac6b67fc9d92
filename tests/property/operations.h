/* The operations that random programs are made of: the rows of operations.def, by number, with what
 * the generator and the oracle need to know of each. */
#ifndef TESTS_PROPERTY_OPERATIONS_H
#define TESTS_PROPERTY_OPERATIONS_H

#include "property/wide.h"

#include <stdbool.h>

typedef enum operation {
#define EXACT(name, ...) OP_##name,
#define ROUNDED EXACT
#include "property/operations.def"
    OPERATIONS,
    OP_INPUT = OPERATIONS,
    OP_CONSTANT
} operation;

/* How the operands are passed. */
typedef enum shape {
    UNARY,
    BINARY,
    TERNARY,
    CHOICE,
    WITH_INT,
    WITH_WIDTH,
    TWO_WITH_WIDTH,
    ARRAY,
    TWO_ARRAYS,
    POLYNOMIAL, /* x, then the coefficients */
    TABLE,      /* x, the knots, then the values */
    RULE,       /* the value, the operands, then their partials */
    TEST_OF_ONE,
    TEST_OF_TWO,
    BRANCH,
    OWN
} shape;

/* The range that the generator brings an operand into. Samples with special values often skip that,
 * except for the domains from NOT_NAN on. */
typedef enum domain {
    ANY,
    SMALL,
    UNIT,
    PROBABILITY,
    POSITIVE,
    ABOVE_ONE,
    NOT_NAN,
    BOUNDED
} domain;

/* What kind of function the piece is, which tells how to take its differences. */
typedef enum form {
    FLAT,
    LINEAR,
    PIECEWISE,   /* linear, but which one depends on the point */
    MULTILINEAR, /* a straight line in each operand */
    CURVED,
    CANCELLING /* curved, and accurate only in relation to its operands */
} form;

/* One row. operations.def explains `exact` and `piece`. */
typedef struct definition {
    const char *name;
    shape shape;
    domain domains[2];
    form form;
    double (*exact)(const double *x, int n, double k); /* or NULL */
    wide (*piece)(const wide *x, const wide *at, int n, double k);
} definition;

extern const definition definitions[OPERATIONS];

/* Whether the operation reads a value into C, which records a guard. */
static inline bool is_guard(operation op)
{
    return op >= OP_is_lt && op <= OP_value;
}

#endif
