/* A vector exp and log that give the same bits as libm's scalar ones, in a fraction of their time.
 * The bits matter where a comparison depends on them (see ir/passes/edges.c), and these are the
 * functions for which that is most common, as on every step of a barrier option's path.
 *
 * glibc's exp errs by at most 0.511 ULP, and its log by 0.52. So wherever the true value is not
 * within 0.011 or 0.02 ULP of halfway between two doubles, they return the nearest one. This file
 * computes the value with a few more bits, and calls libm only for extreme arguments and for the
 * lanes that are too close to call, about one in twenty. That is Ziv's rounding test. */
#ifndef AD_BACKEND_CPU_EXACT_MATH_H
#define AD_BACKEND_CPU_EXACT_MATH_H

#include "backend/cpu/interpreter.h"
#include "backend/cpu/mvec.h"

#include <float.h>
#include <string.h>

/* A vector with x in every lane, and the absolute values of a vector. */
#define ALL(x) ((x) - (vector){0})
#define ABSOLUTE(x) ((vector)((words)(x) << 1 >> 1))

/* A bit for each lane in which high + low rounds the same way even if it is off by `ulps`, which
 * covers libm's excess, and by the eight roundings of 2^-53 that a tail suffers at most. */
static inline unsigned rounds_surely(vector high, vector low, vector tail, double ulps)
{
    const vector power_of_two = (vector)((words)(high + low) & (words)ALL((double)INFINITY));
    const vector margin = VECTOR_FMA(power_of_two, ALL(ulps * 0x1p-52), ABSOLUTE(tail) * 0x1p-50);
    return LANE_BITS(high + (low - margin) == high + (low + margin));
}

/* 2 (1 / 3! + r / 4! + ...), with even and odd terms in two chains that run side by side. For
 * |r| up to ln(2) / 2, the first term left out is below 2^-56 of the sum. */
static inline vector exp_series(vector r, vector r_squared)
{
    static const double terms[][2] = {{2.0 / 6, 2.0 / 24},
                                      {2.0 / 120, 2.0 / 720},
                                      {2.0 / 5040, 2.0 / 40320},
                                      {2.0 / 362880, 2.0 / 3628800},
                                      {2.0 / 39916800, 2.0 / 479001600},
                                      {2.0 / 6227020800, 2.0 / 87178291200}};
    const size_t last = AD_LENGTH(terms) - 1;
    vector even = ALL(terms[last][0]), odd = ALL(terms[last][1]);
#pragma GCC unroll 5
    for (size_t n = 1; n <= last; n++) {
        even = VECTOR_FMA(even, r_squared, ALL(terms[last - n][0]));
        odd = VECTOR_FMA(odd, r_squared, ALL(terms[last - n][1]));
    }
    return VECTOR_FMA(odd, r, even);
}

/* Stores exp(x), and returns a bit for each lane in which libm must give the same.
 *
 * With x = k ln(2) + r, it is 2^k (1 + r + r^2 / 2 + tail). The first terms are summed without
 * error, as high + lost. Only the tail, which is below 0.008, is left to plain doubles. */
static inline unsigned store_nearest_exp(double *out, vector x)
{
    /* Adding `rounder` rounds to an integer, and leaves that integer in the last bits. */
    const double rounder = 0x1.8p52, rest_of_ln_2 = 0x1.abc9e3b39803fp-56;
    const vector shifted = VECTOR_FMA(x, ALL(M_LOG2E), ALL(rounder)), k = shifted - rounder;
    const vector r = VECTOR_FMA(k, ALL(-M_LN2), x), rest_of_r = k * -rest_of_ln_2;
    const vector half_r = r * 0.5, quadratic = r * half_r,
                 tail = r * quadratic * exp_series(r, r * r);
    const vector linear = 1 + r, high = linear + quadratic;
    const vector lost =
        ((1 - linear) + r) + ((linear - high) + quadratic) + VECTOR_FMA(r, half_r, -quadratic);
    const vector low = tail + VECTOR_FMA(rest_of_r, high + tail, lost), nearest = high + low;
    const words scaled = (words)nearest + ((words)shifted << 52);
    memcpy(out, &scaled, sizeof scaled);

    /* Up to 700, the result is neither infinite nor subnormal. */
    return rounds_surely(high, low, tail, 0.015) & LANE_BITS(ABSOLUTE(x) < 700);
}

/* 2 / 3 + 2 z / 5 + ..., in two chains likewise. For z up to 0.03, the first term left out is below
 * 2^-63 of the sum. */
static inline vector log_series(vector z)
{
    const vector z_squared = z * z;
    vector even = ALL(2.0 / 23), odd = ALL(2.0 / 25);
#pragma GCC unroll 5
    for (int n = 19; n >= 3; n -= 4) {
        even = VECTOR_FMA(even, z_squared, ALL(2.0 / n));
        odd = VECTOR_FMA(odd, z_squared, ALL(2.0 / (n + 2)));
    }
    return VECTOR_FMA(odd, z, even);
}

/* Stores log(x), and returns a bit for each lane in which libm must give the same.
 *
 * With x = 2^k m, and m between sqrt(1/2) and sqrt(2), it is k ln(2) + 2 s + tail, where s is
 * (m - 1) / (m + 1) in two parts. The tail is below a hundredth of the whole. */
static inline unsigned store_nearest_log(double *out, vector x)
{
    const unsigned long long root_of_half = 0x3fe6a09e667f3bcdULL, one = 0x3ffULL << 52;
    /* The first part ends in 11 zeros, so its product with k is exact. */
    const double ln_2 = 0x1.62e42fefa38p-1, rest_of_ln_2 = 0x1.ef35793c7673p-45;
    const words shifted = (words)x + (one - root_of_half);
    const vector k = (vector)(shifted >> 52 | 0x433ULL << 52) - (0x1p52 + 1023);
    const vector m = (vector)((shifted << 12 >> 12) + root_of_half);
    const vector above = m + 1, rest_of_above = m - (above - 1), inverse = 1 / above;
    const vector s = (m - 1) * inverse, z = s * s;
    const vector rest_of_s = VECTOR_FMA(-s, rest_of_above, VECTOR_FMA(-s, above, m - 1)) * inverse;
    const vector tail = s * z * log_series(z), high = k * ln_2 + 2 * s;
    const vector lost = VECTOR_FMA(k, ALL(rest_of_ln_2), (k * ln_2 - high) + 2 * s);
    const vector low = tail + VECTOR_FMA(2 * rest_of_s, 1 + VECTOR_FMA(z, z, z), lost);
    const vector nearest = high + low;
    memcpy(out, &nearest, sizeof nearest);
    return rounds_surely(high, low, tail, 0.025) & LANE_BITS(x >= DBL_MIN) &
           LANE_BITS(x <= DBL_MAX);
}

/* Computes a slot by one of those and its function of libm. The doubtful lanes of a block go to
 * libm together, which avoids most mispredicted branches. */
static inline __attribute__((always_inline)) void
exactly(double *out, const double *first, size_t lanes, unsigned (*store_nearest)(double *, vector),
        double (*function)(double))
{
    _Static_assert(AD_LANE_BLOCK == 32, "a block's lanes are the bits of a uint32_t");
    for (size_t block = 0; block < lanes; block += AD_LANE_BLOCK) {
        double x[AD_LANE_BLOCK]; /* a copy, since `out` may be `first` */
        uint32_t sure = 0;
#pragma GCC unroll 8
        for (size_t lane = 0; lane < AD_LANE_BLOCK; lane += AD_VECTOR_WIDTH) {
            vector part;
            memcpy(&part, first + block + lane, sizeof part);
            memcpy(x + lane, &part, sizeof part);
            sure |= store_nearest(out + block + lane, part) << lane;
        }
        for (uint32_t left = ~sure; left; left &= left - 1)
            out[block + (size_t)__builtin_ctz(left)] = function(x[__builtin_ctz(left)]);
    }
}

static void exact_exp_0(AD_STEP_PARAMETERS)
{
    exactly(out, first, lanes, store_nearest_exp, exp);
}

static void exact_log_0(AD_STEP_PARAMETERS)
{
    exactly(out, first, lanes, store_nearest_log, log);
}

#endif
