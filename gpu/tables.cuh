/* Warps' tables, which tables.h describes. prelude.cuh and regions.cuh must come first.
 *
 * An addition is made by all the lanes of a mask at once. Those with the same index are *peers*.
 * Their terms are summed in a binary tree, in the order of the lanes, and the first peer adds the
 * sum to the table. So the bits depend only on the warp's items, and never on timing. */
#ifndef AD_GPU_TABLES_CUH
#define AD_GPU_TABLES_CUH

/* A warp's table. After its elements comes a word with a bit for each lane that has added a term
 * which is not finite. SHARED says that it lies in shared memory, and not in storage. */
template <bool SHARED> struct ad_warp_table {
    double *data;
    int size;

    /* The instruction AD_ARRAY. The whole warp must call it. */
    __device__ void clear() const
    {
        for (int k = threadIdx.x % AD_WARP; k <= size; k += AD_WARP)
            data[k] = 0;
        __syncwarp();
    }

    /* Adds a sum of peers' terms. In storage an atomic addition is the faster, since nothing waits
     * for it. No other warp adds there, and a barrier orders this warp's additions. */
    __device__ void add_sum(int index, double sum) const
    {
        if constexpr (SHARED)
            data[index] += sum;
        else
            atomicAdd(data + index, sum);
    }

    template <int COUNT> __device__ void note_nonfinite(const double (&terms)[COUNT]) const
    {
        bool are_finite = true;
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            are_finite &= fabs(terms[k]) < INFINITY;
        if (!are_finite)
            atomicOr((unsigned *)(data + size), 1u << threadIdx.x % AD_WARP);
    }

    /* Makes COUNT additions whose indices differ by the same amounts in all lanes, so that all have
     * the same peers. Each lane of the mask must call it, and none of them may have failed. */
    template <int COUNT>
    __device__ void add_by_peers(unsigned mask, const int (&indices)[COUNT],
                                 double (&terms)[COUNT]) const
    {
        const int lane = threadIdx.x % AD_WARP;
        const unsigned peers = __match_any_sync(mask, indices[0]);
        /* In round r, `next` is the peer 2^r places on, or -1 if there is none. */
        int next = __ffs(peers & ~1u << lane) - 1;
        while (__any_sync(mask, next >= 0)) {
            const int source = next >= 0 ? next : lane;
#pragma unroll
            for (int k = 0; k < COUNT; k++) {
                const double other = __shfl_sync(mask, terms[k], source);
                if (next >= 0)
                    terms[k] += other;
            }
            next = __shfl_sync(mask, next, source);
        }
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            if (lane == __ffs(peers) - 1)
                add_sum(indices[k], terms[k]);
            __syncwarp(mask);
        }
    }

    /* The instruction AD_ADD_TO, COUNT times, with indices as for add_by_peers. Each lane of the
     * mask must call it. Those that have failed add nothing. */
    template <int COUNT>
    __device__ void add(const ad_item &item, unsigned mask, const int (&indices)[COUNT],
                        double (&&terms)[COUNT]) const
    {
        unsigned adding = mask;
        if (ad_takes_turn(adding, !item.status)) {
            note_nonfinite(terms);
            add_by_peers(adding, indices, terms);
        }
        __syncwarp(mask);
    }

    /* One addition, in a function of its own, for the rare warp that is not whole. */
    static __device__ __noinline__ void add_one(ad_warp_table table, unsigned mask, int index,
                                                double term)
    {
        double terms[] = {term};
        table.add_by_peers(mask, {index}, terms);
    }

    /* The same tree where the whole warp are peers in each of COUNT additions, whose indices are
     * distinct. Two lanes that are DISTANCE apart each take over half of the sums, so the shuffles
     * are about COUNT in all, and not 5 COUNT. The lane's first `own` sums are real ones. */
    template <int DISTANCE, int COUNT>
    __device__ void add_by_halves(const int (&indices)[COUNT], const double (&terms)[COUNT],
                                  int own) const
    {
        if constexpr (DISTANCE == AD_WARP) {
            static_assert(COUNT == 1, "a group has at most a term for each lane");
            if (own > 0)
                add_sum(indices[0], terms[0]);
        } else {
            constexpr int half = (COUNT + 1) / 2;
            const bool is_upper = threadIdx.x & DISTANCE;
            int kept_indices[half];
            double sums[half];
#pragma unroll
            for (int k = 0; k < half; k++) {
                const int upper = k + half < COUNT ? k + half : k;
                kept_indices[k] = is_upper ? indices[upper] : indices[k];
                sums[k] =
                    (is_upper ? terms[upper] : terms[k]) +
                    __shfl_xor_sync(AD_WHOLE_WARP, is_upper ? terms[k] : terms[upper], DISTANCE);
            }
            add_by_halves<2 * DISTANCE>(kept_indices, sums, is_upper ? own - half : min(own, half));
        }
    }

    /* As `add`, for distinct indices that are the same in all lanes. */
    template <int COUNT>
    __device__ void add_in_step(const ad_item &item, unsigned mask, const int (&indices)[COUNT],
                                double (&&terms)[COUNT]) const
    {
        unsigned adding = mask;
        if (ad_takes_turn(adding, !item.status)) {
            note_nonfinite(terms);
            if (adding == AD_WHOLE_WARP) {
                add_by_halves<1>(indices, terms, COUNT);
            } else {
#pragma unroll
                for (int k = 0; k < COUNT; k++)
                    add_one(*this, adding, indices[k], terms[k]);
            }
        }
        __syncwarp(mask);
    }

    /* The instruction AD_REDUCE_ARRAY: the elements are the warp's partial results. The reads are
     * volatile, since the cache does not see atomic additions. The whole warp must call it. */
    __device__ double reduce(const ad_parameters &f, const ad_item &item, long long reduction) const
    {
        __syncwarp();
        const volatile double *sums = data;
        double *partials = f.partials.data + (item.warp_first - f.first) / AD_WARP;
        for (int k = item.lane; k < size; k += AD_WARP)
            partials[(reduction + k) * f.partials.stride] = sums[k];
        return *(const volatile unsigned *)(sums + size) >> item.lane & 1 ? NAN : 0;
    }
};

#endif
