/* Random draws as the executors compute them, from a counter and with no state.
 *
 * The generator Philox turns a seed and a 128-bit counter into 128 random bits. Those make a pair
 * of uniform draws, and the transform of Box and Muller makes a pair of normal draws from them. Its
 * logarithm, sine and cosine are spelled out in operations that round alike everywhere, so normal
 * draws too have the same bits on every executor. This file is also compiled for the GPU. */
#ifndef AD_OPS_DRAWS_H
#define AD_OPS_DRAWS_H

#include "ops/special.h"

/* An unsigned integer of 64 bits. Device code has no stdint.h. */
typedef unsigned long long ad_word;

/* An instruction names a draw by its number, plus this if the draw is normal. The last bit of that
 * name picks one of a pair, and the other bits are the second half of the counter. The first half
 * is the item. */
#define AD_DRAW_NORMAL (1ULL << 48)

/* Philox4x32's rounds, its two multipliers, and the two halves of its key in a round. */
#define AD_PHILOX_ROUNDS 10
#define AD_PHILOX_LEFT 0xd2511f53U
#define AD_PHILOX_RIGHT 0xcd9e8d57U
#define AD_PHILOX_LOW_KEY(seed, round) ((unsigned)(seed) + (round)*0x9e3779b9U)
#define AD_PHILOX_HIGH_KEY(seed, round) ((unsigned)((seed) >> 32) + (round)*0xbb67ae85U)

/* Runs the ten rounds of Philox4x32 on the counter x[0 ... 3], in place. The tape calls Random123
 * for this, but that code neither fills SIMD lanes nor compiles without headers. T is ad_word or a
 * vector of it. Only the low 32 bits of each x count, before and after, and PRODUCT(x, m) must
 * ignore the others. */
#define AD_PHILOX(T, PRODUCT, x, seed)                                                             \
    _Pragma("GCC unroll 10") for (unsigned round = 0; round < AD_PHILOX_ROUNDS; round++)           \
    {                                                                                              \
        const T left = PRODUCT((x)[0], AD_PHILOX_LEFT), right = PRODUCT((x)[2], AD_PHILOX_RIGHT);  \
        (x)[0] = right >> 32 ^ (x)[1] ^ (ad_word)AD_PHILOX_LOW_KEY(seed, round);                   \
        (x)[2] = left >> 32 ^ (x)[3] ^ (ad_word)AD_PHILOX_HIGH_KEY(seed, round);                   \
        (x)[1] = right;                                                                            \
        (x)[3] = left;                                                                             \
    }

/* The PRODUCT for a T that is one word. */
#define AD_WORD_PRODUCT(x, m) ((ad_word)(unsigned)(x) * (m))

/* Makes the bits of a double in [1, 2) from two 32-bit outputs of the generator, of which it keeps
 * the top 52 bits. Subtracting AD_BELOW_ONE from that double gives exactly the middle of one of
 * 2^52 equal parts of (0, 1), so a uniform draw is never 0 or 1. */
#define AD_FROM_ONE_TO_TWO(low, high)                                                              \
    (((high) << 32 | ((low)&0xffffffffULL)) >> 12 | 0x3ffULL << 52)
#define AD_BELOW_ONE (1 - 0x1p-53)

/* The pair of draws that one counter gives: that with an even number, and the next. */
typedef struct ad_draws {
    double even, odd;
} ad_draws;

/* The bits of a double, and the double with given bits. gpu/prelude.cuh has its own. */
#ifndef __CUDACC__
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

/* A coefficient of a series, and a quotient and a root whose operands are far from the
 * ends of the range of doubles. The GPU has faster ways to the same bits: see gpu/draws.cuh and
 * gpu/quotients.cuh. */
#ifndef __CUDACC__
#define AD_RATIO(numerator, denominator) ((double)(numerator) / (double)(denominator))
#define ad_tame_quotient(a, b) ((a) / (b))
#define ad_tame_root(x) sqrt(x)
#endif

/* Gives c0 + c1 x + c2 x^2 + c3 x^3 + rest x^4, by Horner's rule. */
AD_SPECIAL double ad_terms(double x, double c0, double c1, double c2, double c3, double rest)
{
    return fma(fma(fma(fma(rest, x, c3), x, c2), x, c1), x, c0);
}

/* Gives sqrt(-2 log u). It writes u as 2^e m, with m between sqrt(1/2) and sqrt(2), and sums the
 * series of log m = 2 atanh((m - 1) / (m + 1)). */
AD_SPECIAL double ad_radius_of(double u)
{
    const ad_word root_of_half = 0x3fe6a09e667f3bcdULL, fraction = (1ULL << 52) - 1;
    const ad_word shifted = ad_bits_of(u) + ((0x3ffULL << 52) - root_of_half);
    const double e = ad_double_of(shifted >> 52 | 0x433ULL << 52) - (0x1p52 + 1023);
    const double m = ad_double_of((shifted & fraction) + root_of_half);
    const double s = ad_tame_quotient(m - 1, m + 1), z = s * s;
    const double tail = ad_terms(z, AD_RATIO(4, 9), AD_RATIO(4, 11), AD_RATIO(4, 13),
                                 AD_RATIO(4, 15), fma(z, AD_RATIO(4, 19), AD_RATIO(4, 17)));
    return ad_tame_root(
        fma(e, -1.3862943611198906,
            -s * ad_terms(z, 4, AD_RATIO(4, 3), AD_RATIO(4, 5), AD_RATIO(4, 7), tail)));
}

/* The transform of Box and Muller: the radius of the first draw, times the cosine and the sine of 2
 * pi times the second. The nearest number of quarter turns is taken off the angle exactly, and
 * Taylor's series give the sine and cosine of what is left. The quarter turns then only swap the
 * two and set their signs. */
AD_SPECIAL ad_draws ad_normals_of(ad_draws uniforms)
{
    const double rounded = fma(uniforms.odd, 4, 0x1p52);
    const double x = fma(uniforms.odd, 4, 0x1p52 - rounded) * (AD_PI / 2), z = -(x * x);
    const double sine_tail = fma(
        fma(fma(z, AD_RATIO(1, 1307674368000), AD_RATIO(1, 6227020800)), z, AD_RATIO(1, 39916800)),
        z, AD_RATIO(1, 362880));
    const double cosine_tail =
        ad_terms(z, AD_RATIO(1, 40320), AD_RATIO(1, 3628800), AD_RATIO(1, 479001600),
                 AD_RATIO(1, 87178291200), AD_RATIO(1, 20922789888000));
    const double radius = ad_radius_of(uniforms.even);
    const double sine =
        radius * x * ad_terms(z, 1, AD_RATIO(1, 6), AD_RATIO(1, 120), AD_RATIO(1, 5040), sine_tail);
    const double cosine =
        radius * ad_terms(z, 1, 1 / 2.0, AD_RATIO(1, 24), AD_RATIO(1, 720), cosine_tail);
    const ad_word quarters = ad_bits_of(rounded), sign = 1ULL << 63;
    const ad_word swap = (ad_bits_of(sine) ^ ad_bits_of(cosine)) & (0 - (quarters & 1));
    const ad_draws normals = {
        ad_double_of(ad_bits_of(cosine) ^ swap ^ ((quarters + 1) << 62 & sign)),
        ad_double_of(ad_bits_of(sine) ^ swap ^ (quarters << 62 & sign))};
    return normals;
}

#endif
