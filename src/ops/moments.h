/* A sample's spread: the sum of its squared deviations from its mean. Spreads are joined by
 * the formula of Chan, Golub and LeVeque, in which no large squares cancel. This file is also
 * compiled for the GPU, so that a sum's tree can be finished anywhere with the same bits. */
#ifndef AD_OPS_MOMENTS_H
#define AD_OPS_MOMENTS_H

#include "ops/special.h"

typedef struct ad_moments {
    double count, sum, m2;
} ad_moments;

AD_SPECIAL ad_moments ad_moments_merge(ad_moments left, ad_moments right)
{
    ad_moments both = {left.count + right.count, left.sum + right.sum, left.m2 + right.m2};
    if (left.count != 0 && right.count != 0) {
        const double gap = right.sum / right.count - left.sum / left.count;
        both.m2 += gap * gap * (left.count * right.count / both.count);
    }
    return both;
}

#endif
