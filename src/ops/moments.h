/* The moments from which a batch's standard errors come, and how two sets of them are merged.
 *
 * M2 is the sum of the squared deviations from the mean. Keeping that, and merging it by the
 * formula of Chan, Golub and LeVeque, avoids the cancellation in a sum of squares less a squared
 * sum. This file is also compiled for the GPU, so a tree of merges gives the same bits wherever it
 * runs. */
#ifndef AD_OPS_MOMENTS_H
#define AD_OPS_MOMENTS_H

#include "ops/special.h"

/* The moments of a set of numbers. All zeros are those of the empty set. */
typedef struct ad_moments {
    double count, sum, m2;
} ad_moments;

/* The moments of the union of two sets. */
AD_SPECIAL ad_moments ad_moments_merge(ad_moments left, ad_moments right)
{
    /* The GPU's dialect of C++ has no designated initialisers. */
    ad_moments both = {left.count + right.count, left.sum + right.sum, left.m2 + right.m2};
    if (left.count != 0 && right.count != 0) {
        const double gap = right.sum / right.count - left.sum / left.count;
        both.m2 += gap * gap * (left.count * right.count / both.count);
    }
    return both;
}

#endif
