/* The operations that take any number of operands and are one node on the tape, such as ad_sum and
 * ad_dot. Here each is a function that gives its value and its slopes at one point. Programs have
 * no such nodes: ir/expand.c rewrites them, with the same roundings in the same order. */
#ifndef AD_OPS_FUSED_H
#define AD_OPS_FUSED_H

#include <stdbool.h>
#include <stddef.h>

/* The operations. The comments give the order of the operands, where they are of several kinds. */
typedef enum ad_fused {
    AD_FUSED_SUM,
    AD_FUSED_DOT, /* all of x, then all of y */
    AD_FUSED_PRODUCT,
    AD_FUSED_SQUARED_NORM,
    AD_FUSED_NORM,
    AD_FUSED_LOGSUMEXP,
    AD_FUSED_POLYNOMIAL,  /* x, then the coefficients */
    AD_FUSED_INTERPOLATE, /* x, the knots, then the values */
    AD_FUSED_RULE,        /* the value, the operands, then their partials */
    /* Draws. Their operands are the number, and as constants the item and the seed's halves. */
    AD_FUSED_UNIFORM,
    AD_FUSED_NORMAL,
    AD_FUSED_COUNT
} ad_fused;

/* How many operands the node of a draw has. */
enum {
    AD_DRAW_OPERANDS = 4
};

/* How the tape names and computes an operation. */
typedef struct ad_fused_info {
    const char *name;
    /* Returns the value for the n operands x, and fills in their n slopes. NULL for a draw. */
    double (*evaluate)(const double *x, size_t n, double *slopes);
} ad_fused_info;

/* The table of them, indexed by ad_fused. */
extern const ad_fused_info ad_fused_ops[AD_FUSED_COUNT];

/* If a norm's largest operand lies beyond these bounds, the squares could overflow or underflow.
 * All operands are then first divided or multiplied by AD_NORM_SCALE, which rounds nothing since it
 * is a power of two. */
#define AD_NORM_LARGE 0x1p480
#define AD_NORM_SMALL 0x1p-480
#define AD_NORM_SCALE 0x1p600

/* Whether the knots of an interpolation are finite and strictly rising, and there is at least
 * one. */
bool ad_knots_are_valid(const double *knots, size_t n);

#endif
