/* Random draws on the GPU. ops/draws.h defines their bits. prelude.cuh includes this after its own
 * definitions. */
#ifndef AD_GPU_DRAWS_CUH
#define AD_GPU_DRAWS_CUH

#include "ops/draws.h"

/* Makes one of an item's pairs of draws. */
template <bool NORMAL> AD_DEVICE ad_draws ad_make_pair(ad_word seed, ad_word item, ad_word pair)
{
    ad_word x[] = {item, item >> 32, pair, pair >> 32};
    AD_PHILOX(ad_word, AD_WORD_PRODUCT, x, seed)
    const ad_draws uniforms = {ad_double_of(AD_FROM_ONE_TO_TWO(x[0], x[1])) - AD_BELOW_ONE,
                               ad_double_of(AD_FROM_ONE_TO_TWO(x[2], x[3])) - AD_BELOW_ONE};
    return NORMAL ? ad_normals_of(uniforms) : uniforms;
}

/* The same, not inlined, since a kernel may make hundreds. */
template <bool NORMAL>
static __device__ __noinline__ ad_draws ad_call_for_pair(ad_word seed, ad_word item, ad_word pair)
{
    return ad_make_pair<NORMAL>(seed, item, pair);
}

/* The pair to which a draw belongs, for the item in this row of the launch. `draw` is its name, as
 * in an instruction. */
template <bool NORMAL, bool INLINE>
AD_DEVICE ad_draws ad_pair_of(const ad_parameters &f, long long row, ad_word draw)
{
    if constexpr (INLINE)
        return ad_make_pair<NORMAL>(f.seed, f.first_item + row, draw / 2);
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
