/* A vector exp that gives the same bits as libm's scalar one, in about a third of its time. The
 * bits matter where a comparison depends on them (see ir/passes/edges.c), and exp is the function
 * for which that is most common, as on every step of a barrier option's path.
 *
 * glibc's exp errs by at most 0.511 ULP. So wherever the true value is not within 0.011 ULP of
 * halfway between two doubles, it returns the nearest one. This file computes the value with a few
 * more bits, and calls libm only for extreme arguments and for the lanes that are too close to
 * call, about one in twenty. That is Ziv's rounding test. */
#ifndef AD_BACKEND_CPU_EXACT_MATH_H
#define AD_BACKEND_CPU_EXACT_MATH_H

#include "backend/cpu/interpreter.h"
#include "backend/cpu/mvec.h"

#include <string.h>

/* A vector with x in every lane, and the absolute values of a vector. */
#define ALL(x) ((x) - (vector){0})
#define ABSOLUTE(x) ((vector)((words)(x) << 1 >> 1))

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

    /* The tail suffers at most eight roundings of 2^-53. To that, add libm's 0.011 ULP, rounded up.
     */
    const vector power_of_two = (vector)((words)nearest & (words)ALL((double)INFINITY));
    const vector margin = VECTOR_FMA(power_of_two, ALL(0.015 * 0x1p-52), ABSOLUTE(tail) * 0x1p-50);
    /* Up to 700, the result is neither infinite nor subnormal. */
    return LANE_BITS(high + (low - margin) == high + (low + margin)) & LANE_BITS(ABSOLUTE(x) < 700);
}

/* The handler of an exact exp. The doubtful lanes of a block go to libm together, which avoids most
 * mispredicted branches. */
static void exact_exp_0(AD_STEP_PARAMETERS)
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
            sure |= store_nearest_exp(out + block + lane, part) << lane;
        }
        for (uint32_t left = ~sure; left; left &= left - 1)
            out[block + (size_t)__builtin_ctz(left)] = exp(x[__builtin_ctz(left)]);
    }
}

#endif
