/* Makes scalar operations behave while the program has floating-point traps on: see base/fpu.h.
 *
 * An operation should trap where its value would in plain C, and nowhere else. But a derivative can
 * raise an exception that the value does not, as that of sqrt does at 0. So can a step on the way
 * to a value, as the last squaring in a power does. Such operations must run with traps *held*,
 * which means turned off for the time being.
 *
 * Finding out whether traps are on would add a third to the cost of exp. So common operations first
 * check that their operands lie in a range where nothing extra can be raised. */
#ifndef AD_TAPE_TRAPS_H
#define AD_TAPE_TRAPS_H

#include "base/fpu.h"
#include "ops/ops.h"

#include <adtape/real.h>
#include <math.h>
#include <string.h>

/* Classes of safe magnitudes. The class with the value p holds those from 2^-32 up to, but without,
 * 2^p. */
enum {
    AD_FRACTION = 0,
    AD_SMALL = 4,    /* exp(-x * x) is a normal number */
    AD_MEDIUM = 8,   /* so is exp(-2 x) */
    AD_MODERATE = 32 /* so are the powers up to the 31st */
};

enum {
    AD_MODERATE_POWER = 15 /* up to this exponent, repeated squaring stops by the 16th power */
};

/* Whether |x| is in the class. It tests the bits of the exponent, since comparing a NaN could
 * itself trap. */
AD_INLINE_ bool ad_is_in_class(double x, unsigned top)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (bits << 1 >> 53) - (1023 - AD_MODERATE) < AD_MODERATE + top;
}

AD_INLINE_ bool ad_is_moderate(double x)
{
    return ad_is_in_class(x, AD_MODERATE);
}

/* Whether the operation is known to raise no exception but those of its value. */
AD_INLINE_ bool ad_is_quiet(ad_op op, double a, double b)
{
    switch (op) {
    case AD_OP_ADD:
    case AD_OP_SUB:
    case AD_OP_MUL:
    case AD_OP_NEG:
    case AD_OP_SIN:
    case AD_OP_COS:
    case AD_OP_EXP:
    case AD_OP_EQ:
    case AD_OP_NE:
    case AD_OP_AND:
    case AD_OP_OR:
    case AD_OP_NOT:
    case AD_OP_STOP_GRADIENT:
        return true;
    case AD_OP_LT:
    case AD_OP_LE:
    case AD_OP_GT:
    case AD_OP_GE:
    case AD_OP_FMAX:
    case AD_OP_FMIN:
        return !isunordered(a, b);
    case AD_OP_FABS:
    case AD_OP_FLOOR:
    case AD_OP_CEIL:
    case AD_OP_TRUNC:
    case AD_OP_ROUND:
    case AD_OP_RINT:
        return !isnan(a);
    case AD_OP_SQRT:
    case AD_OP_CBRT:
    case AD_OP_LOG:
    case AD_OP_LOG2:
    case AD_OP_LOG10:
    case AD_OP_LOG1P:
    case AD_OP_TAN:
    case AD_OP_ATAN:
    case AD_OP_ASINH:
        return ad_is_moderate(a);
    case AD_OP_SINH:
    case AD_OP_COSH:
    case AD_OP_TANH:
    case AD_OP_EXP2:
    case AD_OP_EXPM1:
    case AD_OP_SIGMOID:
    case AD_OP_SOFTPLUS:
        return ad_is_in_class(a, AD_MEDIUM);
    case AD_OP_ERF:
    case AD_OP_ERFC:
    case AD_OP_NORMCDF:
    case AD_OP_NORMPDF:
        return ad_is_in_class(a, AD_SMALL);
    case AD_OP_ASIN:
    case AD_OP_ACOS:
    case AD_OP_ATANH:
        return ad_is_in_class(a, AD_FRACTION);
    case AD_OP_DIV:
    case AD_OP_HYPOT:
    case AD_OP_ATAN2:
    case AD_OP_COPYSIGN:
    case AD_OP_FDIM:
    case AD_OP_FMOD:
    case AD_OP_REMAINDER:
        return ad_is_moderate(a) && ad_is_moderate(b);
    case AD_OP_LOGADDEXP:
        return ad_is_in_class(a, AD_MEDIUM) && ad_is_in_class(b, AD_MEDIUM);
    case AD_OP_POW:
        /* The slope in the exponent takes the logarithm of the base. */
        return ad_is_moderate(a) && a > 0 && ad_is_in_class(b, AD_SMALL);
    case AD_OP_POWI:
    case AD_OP_LDEXP:
        return ad_is_moderate(a) && fabs(b) <= AD_MODERATE_POWER;
    default:
        return false;
    }
}

/* Whether the operation on a and b must run with traps held. */
AD_INLINE_ bool ad_must_hold_traps(ad_op op, double a, double b)
{
    return __builtin_expect(!ad_is_quiet(op, a, b) && ad_fpu_traps_are_on(), 0);
}

/* Comes after an operation that ran with traps held, once they are on again. If its value y is NaN
 * or infinite though its operands are not, this computes it again, so that it traps as plain C
 * would. */
static inline void ad_trap_for_value(ad_op op, double y, double a, double b)
{
    if (isnan(y) ? !isunordered(a, b) : isinf(y) && isfinite(a) && isfinite(b)) {
        const volatile double again = ad_op_value(op, a, b, 0);
        (void)again;
    }
}

#endif
