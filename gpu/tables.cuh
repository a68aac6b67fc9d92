/* Warps' tables, which tables.h describes. prelude.cuh and regions.cuh must come first.
 *
 * An addition is made by all the lanes of a mask at once. Those with the same index are *peers*.
 * Their terms are summed in a binary tree, in the order of the lanes, and the first peer adds the
 * sum to the table. So the bits depend only on the warp's items, and never on timing. */
#ifndef AD_GPU_TABLES_CUH
#define AD_GPU_TABLES_CUH

/* One lane's part in COUNT additions that are made at once. Their indices differ by the same
 * amounts in all lanes, so all of them have the same peers. */
template <int COUNT> struct ad_additions {
    int indices[COUNT];
    double terms[COUNT];

    /* Whether no sum of a warp's terms can be infinite or NaN. Read as a float, the high half of a
     * double is finite if that double is below 2^1017. */
    __device__ bool are_moderate() const
    {
        bool moderate = true;
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            moderate &= fabsf(__int_as_float(__double2hiint(terms[k]))) < (float)INFINITY;
        return moderate;
    }
};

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

    /* Sums the terms of each set of peers among the lanes of the mask, and adds the sums. MODERATE
     * says that the terms are, so that a lane can leave one out by multiplying it by 0. */
    template <bool MODERATE, int COUNT>
    __device__ void add_by_peers(unsigned mask, ad_additions<COUNT> a) const
    {
        const int lane = threadIdx.x % AD_WARP;
        const unsigned peers = __match_any_sync(mask, a.indices[0]);
        /* `next` is the peer that is `distance` places on, or -1 if there is none. */
        int next = __ffs(peers & ~1u << lane) - 1;
#pragma unroll
        for (int distance = 1; distance < AD_WARP; distance *= 2) {
            if (!__any_sync(mask, next >= 0))
                break;
            const int source = next >= 0 ? next : lane;
#pragma unroll
            for (int k = 0; k < COUNT; k++) {
                const double other = __shfl_sync(mask, a.terms[k], source);
                if constexpr (MODERATE)
                    a.terms[k] = fma(other, next >= 0 ? 1.0 : 0.0, a.terms[k]);
                else if (next >= 0)
                    a.terms[k] += other;
            }
            next = __shfl_sync(mask, next, source);
        }
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            if (!(peers & ~(~0u << lane)))
                add_sum(a.indices[k], a.terms[k]);
            __syncwarp(mask);
        }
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

    /* Makes the additions for any lanes and any terms. Those that have failed add nothing. It is
     * not inlined, which keeps the loops of whole warps short. */
    template <int COUNT>
    static __device__ __noinline__ void add_carefully(ad_warp_table table, unsigned mask,
                                                      bool has_failed, ad_additions<COUNT> a)
    {
        unsigned adding = mask;
        if (ad_takes_turn(adding, !has_failed)) {
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                if (!(fabs(a.terms[k]) < INFINITY))
                    atomicOr((unsigned *)(table.data + table.size), 1u << threadIdx.x % AD_WARP);
            table.add_by_peers<false>(adding, a);
        }
        __syncwarp(mask);
    }

    /* The instruction AD_ADD_TO, COUNT times. Each lane of the mask must call it. IN_STEP says that
     * the indices are distinct, and the same in all lanes. */
    template <bool IN_STEP, int COUNT>
    __device__ void add(const ad_item &item, unsigned mask, ad_additions<COUNT> a) const
    {
        if (mask != AD_WHOLE_WARP || !__all_sync(AD_WHOLE_WARP, !item.status && a.are_moderate())) {
            add_carefully(*this, mask, item.status != 0, a);
        } else if constexpr (IN_STEP) {
            add_by_halves<1>(a.indices, a.terms, COUNT);
            __syncwarp();
        } else {
            add_by_peers<true>(AD_WHOLE_WARP, a);
        }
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
