/* Draws as the manual defines them, from Random123 and the C library's long doubles. */
#ifndef TESTS_OPS_RANDOM_ORACLE_H
#define TESTS_OPS_RANDOM_ORACLE_H

#include "support/check.h"

#include <Random123/philox.h>

static inline double uniform_of_words(uint32_t low, uint32_t high)
{
    return ((double)(((uint64_t)high << 32 | low) >> 12) + 0.5) * 0x1p-52;
}

static inline double expected_uniform(uint64_t seed, int64_t item, int64_t draw)
{
    const philox4x32_ctr_t words =
        philox4x32(((philox4x32_ctr_t){{(uint32_t)item, (uint32_t)(item >> 32),
                                        (uint32_t)(draw >> 1), (uint32_t)(draw >> 33)}}),
                   ((philox4x32_key_t){{(uint32_t)seed, (uint32_t)(seed >> 32)}}));
    return uniform_of_words(words.v[draw % 2 * 2], words.v[draw % 2 * 2 + 1]);
}

static inline double box_muller(double first, double second, bool odd)
{
    const long double angle = 2 * M_PIl * second;
    return (double)(sqrtl(-2 * logl(first)) * (odd ? sinl(angle) : cosl(angle)));
}

static inline double expected_normal(uint64_t seed, int64_t item, int64_t draw)
{
    const int64_t even = AD_MAX_DRAWS + draw - draw % 2;
    return box_muller(expected_uniform(seed, item, even), expected_uniform(seed, item, even + 1),
                      draw % 2);
}

#endif
