/* Where the slopes of the table's rows can be infinite, and what their zeros mean.
 *
 * The chain rule multiplies slopes, and 0 times infinity has no value of its own. In
 * select(x > 0, sqrt(x), 0) at 0 the product must be 0, since the root has no influence. In
 * cos(sqrt(x)) at 0 the same two numbers meet, and the derivative is -1/2. The tape and the
 * derivative passes tell such cases apart by the properties below. */
#ifndef AD_OPS_SINGULAR_H
#define AD_OPS_SINGULAR_H

#include "ops/ops.h"

/* The ways in which a function can fail to be smooth, as bits of a set. */
typedef enum ad_singularity {
    AD_SMOOTH = 0,
    AD_BRANCH_POINT =
        1,          /* a root or a logarithm: the slope is infinite at the edge of the domain */
    AD_POLE = 2,    /* the value grows like a negative power */
    AD_CONE = 4,    /* the slope is bounded but the curvature is not, as for a norm at 0 */
    AD_QUANTILE = 8 /* a root that grows slowly enough to undo the tail of normcdf */
} ad_singularity;

/* What a slope of 0 says about the operand's influence on the result. */
typedef enum ad_zero_kind {
    AD_ZERO_INCIDENTAL, /* nothing: the influence may be of second order */
    AD_ZERO_ALWAYS,     /* the slope is 0 everywhere */
    AD_ZERO_STRUCTURAL, /* the operand has no influence, as on the unused side of a select */
    AD_ZERO_FACTOR,     /* it has none if the other operand is 0, and is not itself at a root */
    AD_ZERO_TAIL        /* the slope has died out like exp(-x^2), which only AD_QUANTILE undoes */
} ad_zero_kind;

/* The set of singularities that the operation can have in operand k. `exponent` is that of a power,
 * or NaN if it is not known. This is a switch, and inline, so that it folds to a constant where the
 * tape records a known operation. */
static inline unsigned ad_op_singularities(ad_op op, int k, double exponent)
{
    switch (op) {
    case AD_OP_SQRT:
    case AD_OP_CBRT:
    case AD_OP_ASIN:
    case AD_OP_ACOS:
    case AD_OP_ACOSH:
    case AD_OP_ATANH:
    case AD_OP_LOG:
    case AD_OP_LOG2:
    case AD_OP_LOG10:
    case AD_OP_LOG1P:
    case AD_OP_LGAMMA:
        return AD_BRANCH_POINT;
    case AD_OP_NORMCDFINV:
        return AD_BRANCH_POINT | AD_QUANTILE;
    case AD_OP_SINGULAR_IF:
        return k == 0 ? AD_BRANCH_POINT : AD_SMOOTH;
    case AD_OP_POW:
        return k == 1 || exponent >= 1 ? AD_SMOOTH : AD_BRANCH_POINT;
    case AD_OP_POWI:
        return k == 1 || exponent >= 0 ? AD_SMOOTH : AD_POLE;
    case AD_OP_DIV:
    case AD_OP_TGAMMA:
    case AD_OP_DIGAMMA:
        return AD_POLE;
    case AD_OP_HYPOT:
    case AD_OP_DIRECTION:
    case AD_OP_UNIT:
        return AD_CONE;
    case AD_OP_ATTACH:
    case AD_OP_CHAIN:
        /* The slope is an operand, which may be anything. */
        return k == 1 ? AD_CONE : AD_SMOOTH;
    default:
        return AD_SMOOTH;
    }
}

/* What it means if the operation's slope for operand k is 0. */
ad_zero_kind ad_op_zero_kind(ad_op op, int k);

/* Whether the operation takes an infinite operand k to a finite value at the rate of a power, as 1
 * / x does. Its slope of 0 there, times the infinite slope of a pole, has a limit that need not be
 * 0. By contrast, a slope that dies out exponentially, as that of tanh does, outweighs every
 * pole. */
bool ad_op_inverts_poles(ad_op op, int k, double exponent);

/* Whether a pole in an operand can still be a pole in the operation's value. */
static inline bool ad_op_keeps_poles(ad_op op)
{
    return !ad_op_has(op, AD_ABSORBS_POLES);
}

/* The order of the root that the operation takes: 1/2 for sqrt, 1/3 for cbrt, and the exponent of a
 * pow if that is between 0 and 1. For any other it is NaN. */
double ad_op_root_order(ad_op op, double exponent);

/* A little more than 1, so that three times an order that was written as 0.3333333334 counts as
 * 1. */
#define AD_ABOUT_ONE (1 + 1e-9)

/* Whether a root of this order, applied to a power of this degree, makes the chain rule wrong at 0.
 * The inner slope of 0 gives the product 0. That is the limit for sqrt(x^3), and the slope at a
 * kink for sqrt(x^2), but it is wrong for cbrt(x^3). */
bool ad_root_undoes_power(double order, double degree);

#endif
