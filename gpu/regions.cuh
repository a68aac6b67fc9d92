/* What a warp needs to take the turns of a region together. prelude.cuh must come first.
 *
 * Most regions are plain `for` and `if`. In a *cooperative* one, the lanes exchange values, so each
 * must know which others are with it. The hardware does not promise that, so the lanes vote at each
 * turn, and the outcome is the region's *mask*:
 *
 *     unsigned m2 = m1;
 *     for (; ad_takes_turn(m2, v3 < n && !item.status); v3++) { ... } */
#ifndef AD_GPU_REGIONS_CUH
#define AD_GPU_REGIONS_CUH

/* Returns the condition, and keeps in the mask the lanes for which it holds. All the lanes of the
 * mask must call it. */
AD_DEVICE bool ad_takes_turn(unsigned &mask, bool condition)
{
    /* A vote whose mask is no constant takes six more instructions, which check that mask. */
    if (mask == AD_WHOLE_WARP)
        asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
                     : "=r"(mask)
                     : "r"((int)condition));
    else
        mask = __ballot_sync(mask, condition);
    return condition;
}

/* The greatest of the lanes' upper bounds, or their shared lower bound if that is greater. A loop
 * takes fewer than 2^32 turns. */
AD_DEVICE long long ad_greatest_bound(unsigned mask, long long lower, long long upper)
{
    const unsigned turns = upper > lower ? (unsigned)(upper - lower) : 0;
#if __CUDA_ARCH__ >= 800
    return lower + __reduce_max_sync(mask, turns);
#else
    unsigned most = 0;
    for (unsigned rest = mask; rest; rest &= rest - 1)
        most = max(most, __shfl_sync(mask, turns, __ffs(rest) - 1));
    return lower + most;
#endif
}

/* A window (see ad_window) that follows a loop along the rows of the warp's items. It serves the
 * reads of several turns, and then moves on. */
struct ad_sliding_window {
    double *tile;
    long long first_column = -2 * AD_WINDOW_COLUMNS; /* at first it holds none */

    /* Reads a column of the item's row, which must be the same for all the lanes of the mask. If
     * the window must move, it goes to `next_first`. Only a whole warp can move it. */
    template <class T>
    __device__ double get(const ad_place &place, const ad_item &item, unsigned mask,
                          long long column, long long next_first)
    {
        if (mask != AD_WHOLE_WARP || __any_sync(AD_WHOLE_WARP, item.status))
            return item.live ? __ldg(ad_element<T, false>(place, place, item, column)) : 0;
        if ((unsigned)(column - first_column) >= AD_WINDOW_COLUMNS) {
            first_column = next_first;
            move<T>((const T *)place.data + item.warp_first * place.strides[0] + first_column,
                    place.strides[0], tile);
        }
        return tile[item.lane * (AD_WINDOW_COLUMNS | 1) + (int)(column - first_column)];
    }

    /* Each half of the warp copies every other row. It is not inlined, since a loop may have many
     * reads, and few of them move the window. */
    template <class T>
    static __device__ __noinline__ void move(const T *corner, long long stride, double *tile)
    {
        constexpr int rows_at_once = AD_WARP / AD_WINDOW_COLUMNS;
        const int lane = threadIdx.x % AD_WARP;
        const int row = lane / AD_WINDOW_COLUMNS, column = lane % AD_WINDOW_COLUMNS;
        T values[AD_WINDOW_COLUMNS];
#pragma unroll
        for (int k = 0; k < AD_WINDOW_COLUMNS; k++)
            values[k] = __ldg(corner + (row + k * rows_at_once) * stride + column);
        __syncwarp();
#pragma unroll
        for (int k = 0; k < AD_WINDOW_COLUMNS; k++)
            tile[(row + k * rows_at_once) * (AD_WINDOW_COLUMNS | 1) + column] = values[k];
        __syncwarp();
    }
};

#endif
