/* From a counter to a pair of draws. This file is also compiled for the GPU.
 *
 * The logarithm, sine and cosine are spelled out in operations that round alike everywhere,
 * so that normal draws too have the same bits on every executor. */
#ifndef AD_OPS_DRAWS_H
#define AD_OPS_DRAWS_H

#include "ops/special.h"

typedef unsigned long long ad_word;

/* A draw is known by its number, plus this if it is normal. Half of that is the second half of
 * the generator's counter, and the last bit picks one of the pair. The first half is the item. */
#define AD_DRAW_NORMAL (1ULL << 48)

/* Philox4x32-10 for executors: Random123's own code neither fills SIMD lanes, nor compiles
 * without headers. T is ad_word or a vector of it. Only the low half of each of x[0 ... 3] counts,
 * before and after, and PRODUCT(x, m) must ignore the other. */
#define AD_PHILOX(T, PRODUCT, x, seed)                                                             \
    _Pragma("GCC unroll 10") for (unsigned round = 0; round < 10; round++)                         \
    {                                                                                              \
        const T left = PRODUCT((x)[0], 0xd2511f53U), right = PRODUCT((x)[2], 0xcd9e8d57U);         \
        (x)[0] = right >> 32 ^ (x)[1] ^ (ad_word)((unsigned)(seed) + round * 0x9e3779b9U);         \
        (x)[2] = left >> 32 ^ (x)[3] ^ (ad_word)((unsigned)((seed) >> 32) + round * 0xbb67ae85U);  \
        (x)[1] = right;                                                                            \
        (x)[3] = left;                                                                             \
    }

#define AD_WORD_PRODUCT(x, m) ((ad_word)(unsigned)(x) * (m))

/* The bits of a double in [1, 2), from the top 52 of two words. Less AD_BELOW_ONE, that is
 * exactly the middle of one of 2^52 equal parts of (0, 1). */
#define AD_FROM_ONE_TO_TWO(low, high)                                                              \
    (((high) << 32 | ((low)&0xffffffffULL)) >> 12 | 0x3ffULL << 52)
#define AD_BELOW_ONE (1 - 0x1p-53)

typedef struct ad_draws {
    double even, odd;
} ad_draws;

#ifdef __CUDACC__
#define ad_bits_of(x) ((ad_word)__double_as_longlong(x))
#define ad_double_of(bits) __longlong_as_double((long long)(bits))
#else
AD_SPECIAL ad_word ad_bits_of(double x)
{
    ad_word bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    return bits;
}

AD_SPECIAL double ad_double_of(ad_word bits)
{
    double x;
    __builtin_memcpy(&x, &bits, sizeof x);
    return x;
}
#endif

/* c0 + c1 x + ..., of four terms and a rest. */
AD_SPECIAL double ad_terms(double x, double c0, double c1, double c2, double c3, double rest)
{
    return fma(fma(fma(fma(rest, x, c3), x, c2), x, c1), x, c0);
}

/* sqrt(-2 log u). With u = 2^e m and m near 1, log m is twice atanh((m - 1) / (m + 1)). */
AD_SPECIAL double ad_radius_of(double u)
{
    const ad_word root_of_half = 0x3fe6a09e667f3bcdULL, fraction = (1ULL << 52) - 1;
    const ad_word shifted = ad_bits_of(u) + ((0x3ffULL << 52) - root_of_half);
    const double e = ad_double_of(shifted >> 52 | 0x433ULL << 52) - (0x1p52 + 1023);
    const double m = ad_double_of((shifted & fraction) + root_of_half);
    const double s = (m - 1) / (m + 1), z = s * s;
    const double tail =
        ad_terms(z, 4.0 / 9, 4.0 / 11, 4.0 / 13, 4.0 / 15, fma(z, 4.0 / 19, 4.0 / 17));
    return sqrt(fma(e, -1.3862943611198906, -s * ad_terms(z, 4, 4.0 / 3, 4.0 / 5, 4.0 / 7, tail)));
}

/* The transform of Box and Muller: that radius of the first, times the cosine and the sine of
 * 2 pi times the second. Whole quarter turns come off exactly, and Taylor's series do the rest. */
AD_SPECIAL ad_draws ad_normals_of(ad_draws uniforms)
{
    const double rounded = fma(uniforms.odd, 4, 0x1p52);
    const double x = fma(uniforms.odd, 4, 0x1p52 - rounded) * (AD_PI / 2), z = -(x * x);
    const double sine_tail =
        fma(fma(fma(z, 1 / 1307674368000.0, 1 / 6227020800.0), z, 1 / 39916800.0), z, 1 / 362880.0);
    const double cosine_tail = ad_terms(z, 1 / 40320.0, 1 / 3628800.0, 1 / 479001600.0,
                                        1 / 87178291200.0, 1 / 20922789888000.0);
    const double radius = ad_radius_of(uniforms.even);
    const double sine = radius * x * ad_terms(z, 1, 1 / 6.0, 1 / 120.0, 1 / 5040.0, sine_tail);
    const double cosine = radius * ad_terms(z, 1, 1 / 2.0, 1 / 24.0, 1 / 720.0, cosine_tail);
    const ad_word quarters = ad_bits_of(rounded), sign = 1ULL << 63;
    const ad_word swap = (ad_bits_of(sine) ^ ad_bits_of(cosine)) & (0 - (quarters & 1));
    const ad_draws normals = {
        ad_double_of(ad_bits_of(cosine) ^ swap ^ ((quarters + 1) << 62 & sign)),
        ad_double_of(ad_bits_of(sine) ^ swap ^ (quarters << 62 & sign))};
    return normals;
}

#endif
