/* The facts about single operands of table.def's rows that singular.h asks for. Those that hold for
 * a whole row are flags in the table. */
#include "ops/singular.h"

#include <math.h>

ad_zero_kind ad_op_zero_kind(ad_op op, int k)
{
    if (ad_op_has(op, AD_FLAT))
        return AD_ZERO_ALWAYS;
    if (ad_op_has(op, AD_GAUSSIAN_TAIL))
        return AD_ZERO_TAIL;
    /* An operand that only steers, or is only a helper for the slopes, has AD_ZERO_ALWAYS. */
    switch (op) {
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
    default:
        return AD_ZERO_INCIDENTAL;
    }
}

bool ad_op_inverts_poles(ad_op op, int k, double exponent)
{
    if (op == AD_OP_POW || op == AD_OP_POWI)
        return k == 0 && !(exponent >= 0);
    return op == AD_OP_DIV ? k == 1 : ad_op_has(op, AD_INVERTS_POLES);
}

double ad_op_root_order(ad_op op, double exponent)
{
    if (op == AD_OP_POW && exponent > 0 && exponent < 1)
        return exponent;
    return op == AD_OP_SQRT ? 0.5 : op == AD_OP_CBRT ? 1.0 / 3 : NAN;
}

bool ad_root_undoes_power(double order, double degree)
{
    return isnan(degree) || (degree > 1 && fmod(degree, 2) != 0 && order * degree <= AD_ABOUT_ONE);
}
