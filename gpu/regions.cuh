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

/* A lane of a kernel that refills its lanes: see refill.h. The launch's first lease counter says
 * how many items have been taken. The whole warp must call each function. */
struct ad_refill {
    /* The loop pauses when this many lanes have ended, but takes this many turns between pauses.
     * Short loops, whose items differ by a turn or two, thus run to their end. */
    static constexpr int idle_lanes = 4, least_turns = 8;

    long long own;        /* the number of the lane's item */
    bool resumes = false; /* that item has paused */
    bool has_more = true; /* the slice may have items left */

    /* Gives a new item to each lane that has ended. Returns whether any lane has an item. */
    __device__ bool take_items(const ad_parameters &f)
    {
        const int lane = threadIdx.x % AD_WARP;
        const unsigned idle = __ballot_sync(AD_WHOLE_WARP, !resumes);
        unsigned taken = f.end - f.first;
        if (lane == 0 && has_more)
            taken = atomicAdd(f.leases, __popc(idle));
        taken = __shfl_sync(AD_WHOLE_WARP, taken, 0);
        has_more = f.first + taken + __popc(idle) < f.end;
        if (!resumes)
            own = f.first + taken + __popc(idle & ~(~0u << lane));
        return __any_sync(AD_WHOLE_WARP, own < f.end);
    }

    /* Whether the loop takes another turn, given whether the lane has one and the turns so far. */
    __device__ bool goes_on(bool has_turn, int turns)
    {
        resumes = has_turn;
        const int least_busy = has_more && turns >= least_turns ? AD_WARP - idle_lanes + 1 : 1;
        return __popc(__ballot_sync(AD_WHOLE_WARP, has_turn)) >= least_busy;
    }
};

/* A turn of a spread loop: the lane whose item has it, and its number among that item's turns in
 * this round. */
struct ad_turn {
    int owner, number;
};

/* A round of a spread loop: see spread.h. Its turns have *places*, in the order of their owners.
 * The whole warp must call each function. */
struct ad_round {
    int first, count; /* the places of the lane's own turns */
    int total;

    /* Begins a round of up to `most` turns, in which each item that has any gets an equal share.
     * The item's counter has yet to cover [lower, upper). Returns whether there is any turn. */
    __device__ bool begin(const ad_item &item, long long lower, long long upper, int most)
    {
        __syncwarp();
        const bool has_turns = !item.status && lower < upper;
        const int items = __popc(__ballot_sync(AD_WHOLE_WARP, has_turns));
        if (!items)
            return false;
        count = has_turns ? (int)min(upper - lower, (long long)((unsigned)most / items)) : 0;
        int end = count;
#pragma unroll
        for (int distance = 1; distance < AD_WARP; distance *= 2) {
            const int before = __shfl_up_sync(AD_WHOLE_WARP, end, distance);
            end += item.lane >= distance ? before : 0;
        }
        first = end - count;
        total = __shfl_sync(AD_WHOLE_WARP, end, AD_WARP - 1);
        return true;
    }

    /* Finds a turn by bisection. A place past the end repeats the last turn. */
    __device__ ad_turn turn_at(int place) const
    {
        place = min(place, total - 1);
        int owner = 0, owners_first = 0;
#pragma unroll
        for (int step = AD_WARP / 2; step > 0; step /= 2) {
            const int other = __shfl_sync(AD_WHOLE_WARP, first, owner + step);
            owners_first = other <= place ? other : owners_first;
            owner += other <= place ? step : 0;
        }
        return {owner, place - owners_first};
    }

    /* The item whose turn that is. It is not live for a place past the end, so nothing is added
     * twice, but it does enter regions. */
    __device__ ad_item item_of(const ad_parameters &f, const ad_item &own, ad_turn turn,
                               int place) const
    {
        ad_item item(own.warp_first + turn.owner, f);
        item.live = place < total;
        item.status = 0;
        return item;
    }
};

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
