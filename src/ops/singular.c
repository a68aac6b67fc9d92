#include "ops/singular.h"

#include <math.h>

ad_zero_kind ad_op_zero_kind(ad_op op, int k)
{
    switch (op) {
    case AD_OP_FLOOR:
    case AD_OP_CEIL:
    case AD_OP_TRUNC:
    case AD_OP_ROUND:
    case AD_OP_RINT:
    case AD_OP_STOP_GRADIENT:
    case AD_OP_LT:
    case AD_OP_LE:
    case AD_OP_GT:
    case AD_OP_GE:
    case AD_OP_EQ:
    case AD_OP_NE:
    case AD_OP_AND:
    case AD_OP_OR:
    case AD_OP_NOT:
    case AD_OP_SAME:
    case AD_OP_SIGN:
    case AD_OP_SHARE:
        return AD_ZERO_ALWAYS;
    case AD_OP_SELECT:
        return k == 0 ? AD_ZERO_ALWAYS : AD_ZERO_STRUCTURAL;
    case AD_OP_COPYSIGN:
    case AD_OP_SINGULAR_IF:
        return k == 1 ? AD_ZERO_ALWAYS : AD_ZERO_INCIDENTAL;
    case AD_OP_ATTACH:
    case AD_OP_DIRECTION:
    case AD_OP_UNIT:
    case AD_OP_PORTION:
        return k == 2 ? AD_ZERO_ALWAYS : AD_ZERO_INCIDENTAL;
    case AD_OP_MASK:
        return k == 1 ? AD_ZERO_ALWAYS : AD_ZERO_STRUCTURAL;
    case AD_OP_FMAX:
    case AD_OP_FMIN:
    case AD_OP_FDIM:
    case AD_OP_FMOD:
    case AD_OP_REMAINDER:
    case AD_OP_MULZ:
        return AD_ZERO_STRUCTURAL;
    case AD_OP_CHAIN:
        return k == 0 ? AD_ZERO_STRUCTURAL : AD_ZERO_INCIDENTAL;
    case AD_OP_MUL:
    case AD_OP_FMA:
        return k < 2 ? AD_ZERO_FACTOR : AD_ZERO_INCIDENTAL;
    case AD_OP_DIV:
        return k == 1 ? AD_ZERO_FACTOR : AD_ZERO_INCIDENTAL;
    case AD_OP_ERF:
    case AD_OP_ERFC:
    case AD_OP_NORMCDF:
    case AD_OP_NORMLOGCDF:
        return AD_ZERO_TAIL;
    default:
        return AD_ZERO_INCIDENTAL;
    }
}

bool ad_op_inverts_poles(ad_op op, int k, double exponent)
{
    if (op == AD_OP_POW || op == AD_OP_POWI)
        return k == 0 && !(exponent >= 0);
    /* A logarithm turns a pole into what an exponential can undo. */
    return (op == AD_OP_DIV && k == 1) || op == AD_OP_ATAN || op == AD_OP_ATAN2 ||
           op == AD_OP_LOG || op == AD_OP_LOG2 || op == AD_OP_LOG10 || op == AD_OP_LOG1P;
}

bool ad_op_keeps_poles(ad_op op)
{
    switch (op) {
    case AD_OP_EXP:
    case AD_OP_EXP2:
    case AD_OP_EXPM1:
    case AD_OP_SINH:
    case AD_OP_COSH:
    case AD_OP_TANH:
    case AD_OP_SIGMOID:
    case AD_OP_NORMPDF:
    case AD_OP_LOGISTIC_PDF:
    /* These are NaN at a pole, and nothing later makes that finite again but by ignoring it. */
    case AD_OP_SIN:
    case AD_OP_COS:
    case AD_OP_TAN:
        return false;
    default:
        return ad_op_zero_kind(op, 0) != AD_ZERO_TAIL;
    }
}

double ad_op_root_order(ad_op op, double exponent)
{
    if (op == AD_OP_POW && exponent > 0 && exponent < 1)
        return exponent;
    return op == AD_OP_SQRT ? 0.5 : op == AD_OP_CBRT ? 1.0 / 3 : NAN;
}

bool ad_root_undoes_power(double order, double degree)
{
    return degree > 1 && fmod(degree, 2) != 0 && order * degree <= AD_ABOUT_ONE;
}
