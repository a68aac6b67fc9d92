/* A sample's spread: the sum of its squared deviations from its mean. Spreads are joined by
 * the formula of Chan, Golub and LeVeque, in which no large squares cancel. This file is also
 * compiled for the GPU, so that a sum's tree can be finished anywhere with the same bits. */
#ifndef AD_OPS_MOMENTS_H
#define AD_OPS_MOMENTS_H

#include "ops/ops.h"
#include "ops/special.h"

/* As the operation of a reduction, it asks for the spread of the items that are not skipped.
 * The reduction before it must be their sum, and the code's first reduction their count. */
#define AD_OP_SPREAD AD_OP_SUB

typedef struct ad_moments {
    double count, sum, spread;
} ad_moments;

AD_SPECIAL ad_moments ad_moments_merge(ad_moments left, ad_moments right)
{
    ad_moments both = {left.count + right.count, left.sum + right.sum, left.spread + right.spread};
    if (left.count != 0 && right.count != 0) {
        const double gap = right.sum / right.count - left.sum / left.count;
        both.spread += gap * gap * (left.count * right.count / both.count);
    }
    return both;
}

#endif
