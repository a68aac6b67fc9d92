/* Tallies and reductions. prelude.cuh includes this last. */
#ifndef AD_GPU_REDUCTIONS_CUH
#define AD_GPU_REDUCTIONS_CUH

#include "ops/moments.h"

#define AD_WHOLE_WARP 0xffffffffu

AD_SPECIAL void ad_tally(const ad_parameters &f, const ad_item &item, int tally, double value)
{
    const int count = __popc(__ballot_sync(AD_WHOLE_WARP, item.live && value != 0));
    if (count && item.lane == 0)
        atomicAdd(&f.tallies[tally], (unsigned long long)count);
}

/* Reductions follow one binary tree over the items' indices: first within each
 * warp, then in folds. Missing leaves hold the start value, which changes nothing. */
AD_SPECIAL double ad_start(int op)
{
    return op == AD_OP_ADD ? 0 : NAN;
}

AD_SPECIAL double ad_combine(int op, double left, double right)
{
    return op == AD_OP_ADD    ? left + right
           : op == AD_OP_FMAX ? FMAX(left, right)
                              : FMIN(left, right);
}

AD_SPECIAL double ad_combine_warp(int op, double value)
{
#pragma unroll
    for (int distance = 1; distance < AD_WARP; distance *= 2)
        value = ad_combine(op, value, __shfl_xor_sync(AD_WHOLE_WARP, value, distance));
    return value;
}

AD_SPECIAL void ad_write_partial(const ad_parameters &f, const ad_item &item, long long reduction,
                                 double value)
{
    if (item.lane == 0 && item.live)
        f.partials.data[reduction * f.partials.stride + (item.warp_first - f.first) / AD_WARP] =
            value;
}

AD_SPECIAL void ad_reduce(const ad_parameters &f, const ad_item &item, long long reduction, int op,
                          double value)
{
    ad_write_partial(f, item, reduction, ad_combine_warp(op, item.live ? value : ad_start(op)));
}

/* A warp has all its items at hand, so it takes their deviations from their mean. */
AD_SPECIAL void ad_reduce_m2(const ad_parameters &f, const ad_item &item, long long reduction,
                             double value, double skip)
{
    const bool counts = item.live && skip == 0;
    const int count = __popc(__ballot_sync(AD_WHOLE_WARP, counts));
    const double mean = ad_combine_warp(AD_OP_ADD, counts ? value : 0) / max(count, 1);
    const double deviation = counts ? value - mean : 0;
    ad_write_partial(f, item, reduction, ad_combine_warp(AD_OP_ADD, deviation * deviation));
}

/* What a fold combines is a value or a sample. Each knows the operation's start and its leaves. */
struct ad_tree_value {
    double value;

    static __device__ ad_tree_value start(int op)
    {
        return {ad_start(op)};
    }

    static __device__ ad_tree_value leaf(const double *at, long long, long long)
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

struct ad_tree_moments {
    double count, sum, value;

    static __device__ ad_tree_moments start(int)
    {
        return {0, 0, 0};
    }

    static __device__ ad_tree_moments leaf(const double *at, long long row, long long stride)
    {
        return {at[-row * stride], at[-stride], *at};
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

template <class T> AD_SPECIAL T ad_merge_warp(int op, T x)
{
#pragma unroll
    for (int distance = 1; distance < AD_WARP; distance *= 2)
        x = x.merged(op, x.across(distance));
    return x;
}

/* The total of one group of one row, in thread 0. The whole block must call it. */
template <class T>
AD_SPECIAL double ad_merge_group(const ad_partials &rows, int op, long long row, long long group)
{
    const long long first = group * AD_FINAL_GROUP + threadIdx.x * AD_FINAL_RUN;
    T run[AD_FINAL_RUN];
#pragma unroll
    for (int k = 0; k < AD_FINAL_RUN; k++)
        run[k] = first + k < rows.length
                     ? T::leaf(rows.data + row * rows.stride + first + k, row, rows.stride)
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

struct ad_reduction_target {
    int op, port, column, is_float;
    int is_m2; /* it merges moments, and `op` is add */
};

/* Each block combines one group of one reduction's partial sums. */
template <bool HAS_M2>
AD_SPECIAL void ad_final_reduction(const ad_parameters &f, const ad_reduction_target *reductions)
{
    const unsigned groups = max((f.partials.length + AD_FINAL_GROUP - 1) / AD_FINAL_GROUP, 1LL);
    const long long r = blockIdx.x / groups, group = blockIdx.x % groups;
    const ad_reduction_target target = reductions[r];
    double total = HAS_M2 && target.is_m2
                       ? ad_merge_group<ad_tree_moments>(f.partials, target.op, r, group)
                       : ad_merge_group<ad_tree_value>(f.partials, target.op, r, group);
    if (threadIdx.x > 0)
        return;
    /* Else a sum would be -0 only where no leaf is missing. */
    if (target.op == AD_OP_ADD)
        total += 0.0;
    if (f.combined.data) {
        f.combined.data[r * f.combined.stride + group] = total;
        return;
    }
    if (f.tallies && !(fabs(target.is_float ? (double)(float)total : total) < INFINITY))
        atomicAdd(&f.tallies[AD_NONFINITE_TOTALS_TALLY], 1ULL);
    if (target.is_float)
        *ad_row<float>(f.places[target.port], 0, target.column) = (float)total;
    else
        *ad_row<double>(f.places[target.port], 0, target.column) = total;
}

#endif
