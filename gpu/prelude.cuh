/* What generated kernels are written in. They define AD_RANK, AD_NUMBERS and
 * AD_PORTS first. Warps work alone: only a fold synchronises a block. */
#ifndef AD_GPU_PRELUDE_CUH
#define AD_GPU_PRELUDE_CUH

#define AD_SPECIAL static __device__ inline
#define AD_BITS(bits) __longlong_as_double((long long)bits##ULL)
#define NAN AD_BITS(0x7ff8000000000000)
#define INFINITY AD_BITS(0x7ff0000000000000)

#include "functions.cuh"
#include "ops/draws.h"
#include "ops/moments.h"
#include "parameters.h"

#define AD_WHOLE_WARP 0xffffffffu

struct ad_place {
    char *data;
    long long column_stride, strides[AD_RANK];
};

/* Each array has a spare entry, since none may be empty. */
struct ad_parameters : ad_launch_header {
    long long extents[AD_RANK];
    unsigned long long reciprocals[AD_RANK]; /* (2^64 - 1) / extent */
    double numbers[AD_NUMBERS + 1];
    ad_place places[AD_PORTS + 1];
};

#define AD_KERNEL_OF(...)                                                                          \
    extern "C" __global__ void __launch_bounds__(__VA_ARGS__)                                      \
        AD_KERNEL(const __grid_constant__ ad_parameters f)

/* A thread past the end repeats the last item, and is not `live`. */
struct ad_item {
    long long index[AD_RANK], warp_first;
    int lane;
    bool live;
    double *scratch;

    /* The thread takes `repeats` items, of which this is number `repeat`. */
    __device__ explicit ad_item(const ad_parameters &f, int repeat = 0, int repeats = 1)
    {
        const long long own =
            f.first + ((long long)blockIdx.x * repeats + repeat) * AD_BLOCK + threadIdx.x;
        lane = threadIdx.x % AD_WARP;
        warp_first = own - lane;
        live = own < f.end;
        scratch = f.scratch + blockIdx.x * f.slots * AD_BLOCK + threadIdx.x;
        long long rest = live ? own : f.end - 1;
#pragma unroll
        for (int d = AD_RANK - 1; d > 0; d--) {
            long long outer = __umul64hi(rest, f.reciprocals[d]);
            outer += rest - outer * f.extents[d] >= f.extents[d];
            index[d] = rest - outer * f.extents[d];
            rest = outer;
        }
        index[0] = rest;
    }

    __device__ double &slot(long long number) const
    {
        return scratch[number * AD_BLOCK];
    }
};

/* `shape` is the place itself, or one with equal strides, whose products are then shared. */
template <class T, bool ADJACENT>
AD_SPECIAL T *ad_element(const ad_place &place, const ad_place &shape, const ad_item &item,
                         long long column)
{
    long long offset = 0;
#pragma unroll
    for (int d = 0; d < AD_RANK; d++)
        offset += item.index[d] * (ADJACENT && d == AD_RANK - 1 ? 1 : shape.strides[d]);
    return (T *)place.data + offset + column * place.column_stride;
}

template <class T> AD_SPECIAL T *ad_row(const ad_place &place, double row, long long column)
{
    return (T *)place.data + (long long)row * place.strides[0] + column * place.column_stride;
}

static __device__ long long ad_zero_word;

/* A load that is skipped reads a zero, since a branch would hold up the loads after it. */
template <class T> AD_SPECIAL const T *ad_unless(bool skipped, const T *element)
{
    return skipped ? (const T *)&ad_zero_word : element;
}

/* A load that the compiler does not sink towards its use. */
template <class T> AD_SPECIAL double ad_load_now(const T *element)
{
    return __ldg(element);
}

AD_SPECIAL double ad_load_now(const double *element)
{
    double value;
    asm volatile("ld.global.nc.f64 %0, [%1];" : "=d"(value) : "l"(element));
    return value;
}

/* Where rows lie together, a warp moves COUNT columns of its rows through shared
 * memory, so that its accesses coalesce. The odd pitch avoids bank conflicts. */
template <class T, int COUNT> struct ad_window {
    static constexpr int pitch = COUNT | 1;
    T *corner;
    long long stride;
    double *tile;
    int lane, rows;

    __device__ ad_window(const ad_parameters &f, const ad_place &place, const ad_item &item,
                         long long first_column, double *warp_tile)
        : corner((T *)place.data + item.warp_first * place.strides[0] + first_column),
          stride(place.strides[0]), tile(warp_tile), lane(item.lane),
          rows((int)min(f.end - item.warp_first, (long long)AD_WARP))
    {
        __syncwarp();
    }

    __device__ double &operator[](int column) const
    {
        return tile[lane * pitch + column];
    }

    __device__ void load() const
    {
        T values[COUNT];
#pragma unroll
        for (unsigned k = 0, at = lane; k < COUNT; k++, at += AD_WARP)
            values[k] = __ldg(corner + min((int)(at / COUNT), rows - 1) * stride + at % COUNT);
#pragma unroll
        for (unsigned k = 0, at = lane; k < COUNT; k++, at += AD_WARP)
            tile[at / COUNT * pitch + at % COUNT] = values[k];
        __syncwarp();
    }

    template <unsigned COLUMNS> __device__ void store() const
    {
        __syncwarp();
#pragma unroll
        for (unsigned k = 0, at = lane; k < COUNT; k++, at += AD_WARP) {
            const int row = at / COUNT, column = at % COUNT;
            if (row < rows && (COLUMNS == (1u << COUNT) - 1 || COLUMNS >> column & 1))
                corner[row * stride + column] = (T)tile[row * pitch + column];
        }
    }
};

/* Not inlined, since a kernel may make hundreds. */
template <bool NORMAL>
static __device__ __noinline__ ad_draws ad_draw_pair(ad_word seed, ad_word item, ad_word pair)
{
    ad_word x[] = {item, item >> 32, pair, pair >> 32};
    AD_PHILOX(ad_word, AD_WORD_PRODUCT, x, seed)
    const ad_draws uniforms = {ad_double_of(AD_FROM_ONE_TO_TWO(x[0], x[1])) - AD_BELOW_ONE,
                               ad_double_of(AD_FROM_ONE_TO_TWO(x[2], x[3])) - AD_BELOW_ONE};
    return NORMAL ? ad_normals_of(uniforms) : uniforms;
}

template <ad_word DRAW> AD_SPECIAL ad_draws ad_draw(const ad_parameters &f, long long row)
{
    return ad_draw_pair<(DRAW & AD_DRAW_NORMAL) != 0>(f.seed, f.first_item + row, DRAW / 2);
}

AD_SPECIAL void atomicAdd(long long *element, long long value)
{
    atomicAdd((unsigned long long *)element, (unsigned long long)value);
}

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
