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
#include "parameters.h"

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

#include "reductions.cuh"

#endif
