/* Where the slopes of the table's rows can be infinite, and what their zeros mean.
 *
 * The chain rule multiplies slopes, and 0 times infinity has no value of its own. In
 * select(x > 0, sqrt(x), 0) at 0 the product must be 0, since the root has no influence. In
 * cos(sqrt(x)) at 0 the same two numbers meet, and the derivative is -1/2. The tape and the
 * derivative passes tell such cases apart by the properties below. */
#ifndef AD_OPS_SINGULAR_H
#define AD_OPS_SINGULAR_H

#include "ops/ops.h"

/* The ways in which a function can fail to be smooth, as bits of a set. In this library a *root* is
 * a function such as sqrt or cbrt, and not a zero. */
typedef enum ad_singularity {
    AD_SMOOTH = 0,
    /* The slope is infinite at a point, as that of sqrt, log or acos is at the edge of its domain.
     */
    AD_BRANCH_POINT = 1,
    /* The value grows like a negative power, as 1 / x does at 0. */
    AD_POLE = 2,
    /* The slope is bounded but the curvature is not, as for a norm at 0. */
    AD_CONE = 4,
    /* The slope grows as fast as a Gaussian tail dies out. In normcdf(normcdfinv(p)) at p = 0, the
     * slopes are 0 and infinity, and the derivative is 1. */
    AD_QUANTILE = 8
} ad_singularity;

/* What a slope of 0 says about the operand's influence on the result. */
typedef enum ad_zero_kind {
    /* Nothing. In cos(r) at r = 0, r has an influence of second order. */
    AD_ZERO_INCIDENTAL,
    /* The slope is 0 everywhere, as that of floor is. */
    AD_ZERO_ALWAYS,
    /* The operand has no influence, as on the unused side of a select. */
    AD_ZERO_STRUCTURAL,
    /* In x * y at y = 0, x has no influence, unless y is at a branch point too: the derivative of
     * sqrt(t) * sqrt(t) at 0 is 1. */
    AD_ZERO_FACTOR,
    /* The slope has died out like exp(-x^2), which outweighs every singularity but AD_QUANTILE. */
    AD_ZERO_TAIL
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

/* Whether the operation takes an infinite operand k to a finite value at the rate of a power, as a
 * reciprocal does. Its slope of 0 there, times the infinite slope of a pole, has a limit that need
 * not be 0. By contrast, a slope that dies out exponentially, as that of tanh does, outweighs every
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
 * kink for sqrt(x^2), but it is wrong for cbrt(x^3). A degree that is not known is given as NaN,
 * and counts as one that is undone. */
bool ad_root_undoes_power(double order, double degree);

#endif
