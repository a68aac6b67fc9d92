/* The integer operations of integers.def: their numbers, and a C function for each, such as
 * ad_iadd. This file is also compiled for the GPU, and copied into generated C, so it includes no
 * header of the system. */
#ifndef AD_OPS_INTEGERS_H
#define AD_OPS_INTEGERS_H

#include "ops/special.h"

/* The number of each row: AD_INT_ADD, AD_INT_SUB and so on. */
typedef enum ad_integer_op {
#define INTEGER(NAME, ...) AD_INT_##NAME,
#include "ops/integers.def"
    AD_INT_COUNT
} ad_integer_op;

#define ad_unsigned(x) ((unsigned long long)(x))
#define ad_wrapped(x) ((long long)(x))
#define ad_truncated(x) (fabs(x) < 0x1p63 ? (long long)(x) : -0x7fffffffffffffffLL - 1)

/* The C type that holds each type of a row. A truth value is passed as a double, which is true
 * unless it is 0. */
#define AD_C_TYPE_F64 double
#define AD_C_TYPE_BOOL double
#define AD_C_TYPE_I64 long long
#define AD_C_TYPE_NONE int
#define AD_INTEGER_PARAMETERS(A, B, C) (AD_C_TYPE_##A a, AD_C_TYPE_##B b, AD_C_TYPE_##C c)

/* Each function has three parameters, and ignores those that its row does not take. */
#define INTEGER(NAME, name, RESULT, operands, value)                                               \
    AD_SPECIAL AD_C_TYPE_##RESULT ad_##name AD_INTEGER_PARAMETERS operands                         \
    {                                                                                              \
        (void)b, (void)c;                                                                          \
        return value;                                                                              \
    }
#include "ops/integers.def"

#endif
