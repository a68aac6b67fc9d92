/* Tallies and reductions on the GPU. prelude.cuh includes this after its own definitions.
 *
 * A reduction follows one binary tree over the items' indices, so its bits depend on nothing else.
 * Each warp combines its 32 items by shuffles, and writes a *partial* result. The *final reduction*
 * is a kernel of its own, which combines groups of AD_FINAL_GROUP partials, and is launched again
 * on its own results until one is left. A leaf past the last item holds the operation's identity.
 */
#ifndef AD_GPU_REDUCTIONS_CUH
#define AD_GPU_REDUCTIONS_CUH

#include "ops/moments.h"

/* Adds to a tally the warp's items whose value is not 0. The whole warp must call it. */
AD_DEVICE void ad_tally(const ad_parameters &f, const ad_item &item, int tally, double value)
{
    const int count = __popc(__ballot_sync(AD_WHOLE_WARP, item.live && value != 0));
    if (count && item.lane == 0)
        atomicAdd(&f.tallies[tally], (unsigned long long)count);
}

/* The identity of a reduction: 0 for a sum, and NaN for fmax and fmin, which ignore it. */
AD_DEVICE double ad_start(int op)
{
    return op == AD_OP_ADD ? 0 : NAN;
}

/* One node of the tree. `op` is add, fmax or fmin. */
AD_DEVICE double ad_combine(int op, double left, double right)
{
    return op == AD_OP_ADD    ? left + right
           : op == AD_OP_FMAX ? FMAX(left, right)
                              : FMIN(left, right);
}

/* Combines the values of the warp's lanes, and gives the result to each of them. */
AD_DEVICE double ad_combine_warp(int op, double value)
{
#pragma unroll
    for (int distance = 1; distance < AD_WARP; distance *= 2)
        value = ad_combine(op, value, __shfl_xor_sync(AD_WHOLE_WARP, value, distance));
    return value;
}

/* Stores lane 0's value as the warp's partial result of a reduction. */
AD_DEVICE void ad_write_partial(const ad_parameters &f, const ad_item &item, long long reduction,
                                double value)
{
    if (item.lane == 0 && item.live)
        f.partials.data[reduction * f.partials.stride + (item.warp_first - f.first) / AD_WARP] =
            value;
}

/* The instruction AD_REDUCE. `reduction` counts the code's reductions from 0. */
AD_DEVICE void ad_reduce(const ad_parameters &f, const ad_item &item, long long reduction, int op,
                         double value)
{
    ad_write_partial(f, item, reduction, ad_combine_warp(op, item.live ? value : ad_start(op)));
}

/* The instruction AD_REDUCE_M2. A warp has all its items at hand, so it finds their mean first, and
 * then sums the squares of their deviations from it. */
AD_DEVICE void ad_reduce_m2(const ad_parameters &f, const ad_item &item, long long reduction,
                            double value, double skip)
{
    const bool counts = item.live && skip == 0;
    const int count = __popc(__ballot_sync(AD_WHOLE_WARP, counts));
    const double mean = ad_combine_warp(AD_OP_ADD, counts ? value : 0) / max(count, 1);
    const double deviation = counts ? value - mean : 0;
    ad_write_partial(f, item, reduction, ad_combine_warp(AD_OP_ADD, deviation * deviation));
}

/* A node of the final reduction's tree, for a plain reduction. `start` is the identity, `leaf`
 * reads a partial result, `merged` is the parent of two nodes, and `across` is the node of the lane
 * whose number differs by `distance`. */
struct ad_tree_value {
    double value;

    static __device__ ad_tree_value start(int op)
    {
        return {ad_start(op)};
    }

    static __device__ ad_tree_value leaf(const double *at, long long, long long, long long)
    {
        return {*at};
    }

    __device__ ad_tree_value merged(int op, ad_tree_value right) const
    {
        return {ad_combine(op, value, right.value)};
    }

    __device__ ad_tree_value across(int distance) const
    {
        return {__shfl_xor_sync(AD_WHOLE_WARP, value, distance)};
    }
};

/* The same for an M2, which is in `value`. Merging needs the count and the sum too. The counts are
 * the partials of reduction 0, and the sums those of the reduction `distance` before this one. */
struct ad_tree_moments {
    double count, sum, value;

    static __device__ ad_tree_moments start(int)
    {
        return {0, 0, 0};
    }

    static __device__ ad_tree_moments leaf(const double *at, long long row, long long stride,
                                           long long distance)
    {
        return {at[-row * stride], at[-distance * stride], *at};
    }

    __device__ ad_tree_moments merged(int, ad_tree_moments right) const
    {
        const ad_moments both =
            ad_moments_merge({count, sum, value}, {right.count, right.sum, right.value});
        return {both.count, both.sum, both.m2};
    }

    __device__ ad_tree_moments across(int distance) const
    {
        return {__shfl_xor_sync(AD_WHOLE_WARP, count, distance),
                __shfl_xor_sync(AD_WHOLE_WARP, sum, distance),
                __shfl_xor_sync(AD_WHOLE_WARP, value, distance)};
    }
};

/* Merges the nodes of the warp's lanes. Lane 0 gets the root. */
template <class T> AD_DEVICE T ad_merge_warp(int op, T x)
{
#pragma unroll
    for (int distance = 1; distance < AD_WARP; distance *= 2)
        x = x.merged(op, x.across(distance));
    return x;
}

/* Combines one group of the partial results of reduction `row`: each thread a run of them, then
 * each warp its threads, then the first warp the warps. The whole block must call it, and thread 0
 * gets the total. */
template <class T>
AD_DEVICE double ad_merge_group(const ad_partials &rows, int op, long long row, long long group,
                                long long sums_distance)
{
    const long long first = group * AD_FINAL_GROUP + threadIdx.x * AD_FINAL_RUN;
    T run[AD_FINAL_RUN];
#pragma unroll
    for (int k = 0; k < AD_FINAL_RUN; k++)
        run[k] = first + k < rows.length ? T::leaf(rows.data + row * rows.stride + first + k, row,
                                                   rows.stride, sums_distance)
                                         : T::start(op);
#pragma unroll
    for (int distance = 1; distance < AD_FINAL_RUN; distance *= 2)
#pragma unroll
        for (int k = 0; k < AD_FINAL_RUN; k += 2 * distance)
            run[k] = run[k].merged(op, run[k + distance]);

    constexpr int warps = AD_FINAL_BLOCK / AD_WARP;
    __shared__ T by_warp[warps];
    const T warp_total = ad_merge_warp(op, run[0]);
    if (threadIdx.x % AD_WARP == 0)
        by_warp[threadIdx.x / AD_WARP] = warp_total;
    __syncthreads();
    if (threadIdx.x >= AD_WARP)
        return 0;
    return ad_merge_warp(op, threadIdx.x < warps ? by_warp[threadIdx.x] : T::start(op)).value;
}

/* An instruction that reduces: how it combines, and the elements that receive its totals. source.c
 * prints a table of these. */
struct ad_reduction_target {
    unsigned first, size; /* the number of its first reduction, and how many it has */
    int op, port, column, is_float;
    int is_m2; /* it merges moments, and `op` is add */
};

/* Finds the instruction to which reduction r belongs, by bisection. */
template <int COUNT>
AD_DEVICE ad_reduction_target ad_find_target(const ad_reduction_target (&targets)[COUNT],
                                             unsigned r)
{
    /* The search is over at once if no array is reduced before it. */
    int high = min(r, COUNT - 1u), low = targets[high].first <= r ? high : 0;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        if (targets[middle].first <= r)
            low = middle;
        else
            high = middle;
    }
    return targets[low];
}

/* The body of the final reduction. Each block combines one group of one reduction's partial
 * results. */
template <bool HAS_M2, int COUNT>
AD_DEVICE void ad_final_reduction(const ad_parameters &f,
                                  const ad_reduction_target (&targets)[COUNT])
{
    const unsigned groups = max((f.partials.length + AD_FINAL_GROUP - 1) / AD_FINAL_GROUP, 1LL);
    const long long r = blockIdx.x / groups, group = blockIdx.x % groups;
    const ad_reduction_target target = ad_find_target(targets, r);
    const long long column = target.column + (r - target.first);
    double total =
        HAS_M2 && target.is_m2
            ? ad_merge_group<ad_tree_moments>(f.partials, target.op, r, group, target.size)
            : ad_merge_group<ad_tree_value>(f.partials, target.op, r, group, 0);
    if (threadIdx.x > 0)
        return;
    /* A missing leaf is +0, which turns a sum of -0 into +0. Adding +0 does the same where no leaf
     * is missing, so the sign does not depend on the number of items. */
    if (target.op == AD_OP_ADD)
        total += 0.0;
    if (f.combined.data) {
        f.combined.data[r * f.combined.stride + group] = total;
        return;
    }
    if (f.tallies && !(fabs(target.is_float ? (double)(float)total : total) < INFINITY))
        atomicAdd(&f.tallies[AD_NONFINITE_TOTALS_TALLY], 1ULL);
    if (target.is_float)
        *ad_row<float>(f.places[target.port], 0, column) = (float)total;
    else
        *ad_row<double>(f.places[target.port], 0, column) = total;
}

#endif
