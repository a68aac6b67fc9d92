/* Double-double arithmetic: a number is the sum of two doubles, and has about 104 significant bits.
 * This is plain C, so that it can be tested without a GPU. The includer must define AD_SPECIAL, and
 * the compiler must not fuse operations by itself. */
#ifndef AD_GPU_DOUBLE_DOUBLE_H
#define AD_GPU_DOUBLE_DOUBLE_H

/* The number high + low, where high is that sum rounded. */
typedef struct ad_dd {
    double high, low;
} ad_dd;

/* Makes a pair from its parts, which C and CUDA spell differently. */
AD_SPECIAL ad_dd ad_dd_of(double high, double low)
{
    const ad_dd pair = {high, low};
    return pair;
}

/* The sum of two doubles, with no error. This is Knuth's TwoSum. */
AD_SPECIAL ad_dd ad_exact_sum(double a, double b)
{
    const double sum = a + b, from_b = sum - a;
    return ad_dd_of(sum, (a - (sum - from_b)) + (b - from_b));
}

/* The product of two doubles, with no error unless it underflows. */
AD_SPECIAL ad_dd ad_exact_product(double a, double b)
{
    const double product = a * b;
    return ad_dd_of(product, fma(a, b, -product));
}

/* The pair with the opposite sign. */
AD_SPECIAL ad_dd ad_dd_negate(ad_dd a)
{
    return ad_dd_of(-a.high, -a.low);
}

/* The sum of two pairs. The error is small beside the operands, but not beside a sum that
 * cancels. */
AD_SPECIAL ad_dd ad_dd_add(ad_dd a, ad_dd b)
{
    const ad_dd sum = ad_exact_sum(a.high, b.high);
    return ad_exact_sum(sum.high, sum.low + (a.low + b.low));
}

/* The sum of a pair and a double. */
AD_SPECIAL ad_dd ad_dd_plus(ad_dd a, double b)
{
    return ad_dd_add(a, ad_dd_of(b, 0));
}

/* The product of two pairs. The product of their low parts is too small to matter. */
AD_SPECIAL ad_dd ad_dd_multiply(ad_dd a, ad_dd b)
{
    const ad_dd product = ad_exact_product(a.high, b.high);
    const double rest = fma(a.high, b.low, fma(a.low, b.high, product.low));
    const double high = product.high + rest;
    return ad_dd_of(high, rest - (high - product.high));
}

/* The product of a pair and a double. */
AD_SPECIAL ad_dd ad_dd_times(ad_dd a, double b)
{
    return ad_dd_multiply(a, ad_dd_of(b, 0));
}

/* The quotient of two pairs: that of their high parts, corrected by its remainder. */
AD_SPECIAL ad_dd ad_dd_divide(ad_dd a, ad_dd b)
{
    const double quotient = a.high / b.high;
    return ad_exact_sum(quotient, ad_dd_add(a, ad_dd_times(b, -quotient)).high / b.high);
}

/* The square root of a pair: that of its high part, corrected by a step of Newton's method. */
AD_SPECIAL ad_dd ad_dd_sqrt(ad_dd a)
{
    const double root = sqrt(a.high);
    if (root == 0)
        return a;
    return ad_exact_sum(root, (fma(-root, root, a.high) + a.low) / (2 * root));
}

#endif
