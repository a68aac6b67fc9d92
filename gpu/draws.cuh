/* Random draws on the GPU. ops/draws.h defines their bits. prelude.cuh includes this after its own
 * definitions. */
#ifndef AD_GPU_DRAWS_CUH
#define AD_GPU_DRAWS_CUH

/* A literal takes two instructions at each use, and a number in constant memory one or none. */
template <long long NUMERATOR, long long DENOMINATOR>
__constant__ double ad_ratio = (double)NUMERATOR / (double)DENOMINATOR;
#define AD_RATIO(numerator, denominator) ad_ratio<numerator, denominator>

#include "ops/draws.h"

/* The two halves of a product of 32-bit words. */
AD_DEVICE void ad_multiply_wide(unsigned a, unsigned b, unsigned &low, unsigned &high)
{
    asm("{ .reg .b64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p; }"
        : "=r"(low), "=r"(high)
        : "r"(a), "r"(b));
}

/* A uniform draw from two outputs of the generator, as AD_FROM_ONE_TO_TWO describes. */
AD_DEVICE double ad_uniform_of(unsigned low, unsigned high)
{
    return __hiloint2double(__funnelshift_r(high, 0x3ff, 12), __funnelshift_r(low, high, 12)) -
           AD_BELOW_ONE;
}

/* Makes one of an item's pairs of draws. This is AD_PHILOX on words of 32 bits, which takes half as
 * many instructions. */
template <bool NORMAL>
AD_DEVICE ad_draws ad_make_pair(const unsigned (&keys)[AD_DRAW_KEYS], ad_word item, ad_word pair)
{
    unsigned x[] = {(unsigned)item, (unsigned)(item >> 32), (unsigned)pair, (unsigned)(pair >> 32)};
#pragma unroll
    for (unsigned round = 0; round < AD_PHILOX_ROUNDS; round++) {
        unsigned left_low, left_high, right_low, right_high;
        ad_multiply_wide(x[0], AD_PHILOX_LEFT, left_low, left_high);
        ad_multiply_wide(x[2], AD_PHILOX_RIGHT, right_low, right_high);
        x[0] = right_high ^ x[1] ^ keys[2 * round];
        x[2] = left_high ^ x[3] ^ keys[2 * round + 1];
        x[1] = right_low;
        x[3] = left_low;
    }
    const ad_draws uniforms = {ad_uniform_of(x[0], x[1]), ad_uniform_of(x[2], x[3])};
    return NORMAL ? ad_normals_of(uniforms) : uniforms;
}

/* The same, not inlined, since a kernel may make hundreds. Such a function cannot read the
 * kernel's parameters quickly, so it makes its own keys. */
template <bool NORMAL>
static __device__ __noinline__ ad_draws ad_call_for_pair(ad_word seed, ad_word item, ad_word pair)
{
    unsigned keys[AD_DRAW_KEYS];
#pragma unroll
    for (unsigned round = 0; round < AD_PHILOX_ROUNDS; round++) {
        keys[2 * round] = AD_PHILOX_LOW_KEY(seed, round);
        keys[2 * round + 1] = AD_PHILOX_HIGH_KEY(seed, round);
    }
    return ad_make_pair<NORMAL>(keys, item, pair);
}

/* The pair to which a draw belongs, for the item in this row of the launch. `draw` is its name, as
 * in an instruction. */
template <bool NORMAL, bool INLINE>
AD_DEVICE ad_draws ad_pair_of(const ad_parameters &f, long long row, ad_word draw)
{
    if constexpr (INLINE)
        return ad_make_pair<NORMAL>(f.keys, f.first_item + row, draw / 2);
    else
        return ad_call_for_pair<NORMAL>(f.seed, f.first_item + row, draw / 2);
}

/* The pair that a loop has made last. A turn that takes an odd number of draws leaves half of it to
 * the next. */
struct ad_last_pair {
    ad_word pair = ~0ULL;
    ad_draws draws = {0, 0};

    /* Gives a draw, and makes its pair unless that is this one. */
    template <bool NORMAL, bool INLINE>
    __device__ double draw(const ad_parameters &f, long long row, ad_word name)
    {
        if (name / 2 != pair)
            draws = ad_pair_of<NORMAL, INLINE>(f, row, name);
        pair = name / 2;
        return name % 2 ? draws.odd : draws.even;
    }
};

#endif
