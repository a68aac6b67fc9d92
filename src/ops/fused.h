/* Operations with any number of operands, as the tape sees them: a value and a
 * slope for each operand. ir/expand.c rewrites them for replay, with the
 * same roundings in the same order. */
#ifndef AD_OPS_FUSED_H
#define AD_OPS_FUSED_H

#include <stdbool.h>
#include <stddef.h>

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
    /* Draws. Their operands are constants: the number, the item, and the seed's halves. */
    AD_FUSED_UNIFORM,
    AD_FUSED_NORMAL,
    AD_FUSED_COUNT
} ad_fused;

enum {
    AD_DRAW_OPERANDS = 4
};

typedef struct ad_fused_info {
    const char *name;
    double (*evaluate)(const double *x, size_t n, double *slopes); /* NULL for a draw */
} ad_fused_info;

extern const ad_fused_info ad_fused_ops[AD_FUSED_COUNT];

/* A norm scales its operands by a power of two, which rounds nothing, where
 * the largest is beyond these bounds. */
#define AD_NORM_LARGE 0x1p480
#define AD_NORM_SMALL 0x1p-480
#define AD_NORM_SCALE 0x1p600

bool ad_knots_are_valid(const double *knots, size_t n);

#endif
