/* Random inputs by counter: a number depends only on its stream and its index,
 * so any thread can make any of them, in any order. */
#ifndef WORKLOADS_RANDOM_H
#define WORKLOADS_RANDOM_H

#include <math.h>
#include <stdint.h>

/* The finaliser of SplitMix64. */
static inline uint64_t random_mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Uniform on the open interval (0, 1). */
static inline double random_uniform(uint64_t stream, uint64_t index)
{
    const uint64_t step = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t bits = random_mix(random_mix((stream + 1) * step) + index * step);
    return ((double)(bits >> 12) + 0.5) * 0x1p-52;
}

/* Standard normal, by Box and Muller. */
static inline double random_normal(uint64_t stream, uint64_t index)
{
    const double radius = sqrt(-2 * log(random_uniform(stream, 2 * index)));
    return radius * cos(6.283185307179586 * random_uniform(stream, 2 * index + 1));
}

#endif
