/* The types and functions that generated kernels are written in: the parameters, a thread's item,
 * and access to ports. NVRTC compiles it at run time, with no system headers. A kernel defines
 * AD_RANK, AD_NUMBERS, AD_GROWING_ARRAYS and AD_PORTS before it includes this.
 *
 * Each warp works alone. Only the final reduction synchronises a whole block. */
#ifndef AD_GPU_PRELUDE_CUH
#define AD_GPU_PRELUDE_CUH

/* Begins a function that runs on the GPU. */
#define AD_DEVICE static __device__ inline

/* What the headers that are also plain C need from their includer: how their functions begin, and
 * what math.h would otherwise supply. */
#define AD_SPECIAL AD_DEVICE
#define AD_BITS(bits) __longlong_as_double((long long)bits##ULL)
#define ad_bits_of(x) ((unsigned long long)__double_as_longlong(x))
#define ad_double_of(bits) __longlong_as_double((long long)(bits))
#define NAN AD_BITS(0x7ff8000000000000)
#define INFINITY AD_BITS(0x7ff0000000000000)

#include "functions.cuh"
#include "ops/integers.h"
#include "parameters.h"
#include "quotients.cuh"

/* The mask of all lanes, for shuffles and votes. */
#define AD_WHOLE_WARP 0xffffffffu

/* The status of an item that is not live. It is no ad_item_status. */
#define AD_IDLE (-1)

/* Where a port lies: the ad_place of backend/executor.h, with only the strides that are used. */
struct ad_place {
    char *data;
    long long column_stride, strides[AD_RANK];
};

/* A kernel's one parameter, as launch.c fills it in. The numbers and the places have a spare entry,
 * since an array may not be empty. */
struct ad_parameters : ad_launch_header {
    long long extents[AD_RANK];
    unsigned long long reciprocals[AD_RANK]; /* (2^64 - 1) / extent */
    double numbers[AD_NUMBERS + 1];
    long long
        array_starts[AD_GROWING_ARRAYS + 1]; /* each one's first row, and the last one's end */
    ad_place places[AD_PORTS + 1];
};

/* The head of a kernel, given the threads of a block and, optionally, how many blocks must fit on a
 * multiprocessor. The compiler's command line defines AD_KERNEL as the kernel's name. Its one
 * parameter is named `f`. */
#define AD_KERNEL_OF(...)                                                                          \
    extern "C" __global__ void __launch_bounds__(__VA_ARGS__)                                      \
        AD_KERNEL(const __grid_constant__ ad_parameters f)

/* The item that a thread works on. A thread past the end of the slice repeats the last item, so
 * that it can take part in shuffles, but is not `live` and must have no effect. Like an item
 * that has failed a check, it enters no region. */
struct ad_item {
    long long index[AD_RANK];
    long long warp_first; /* the number of the item of the warp's lane 0 */
    /* The row of its draws. It is index[0] for a live item, but has a shorter formula, which the
     * compiler may repeat in each turn of a loop to save a register. */
    long long draw_row;
    int lane;
    bool live;
    int status; /* that of its first failed check, or AD_IDLE, or 0 */
    double *scratch;

    /* Item number `repeat` of a thread that takes `repeats` items. */
    __device__ explicit ad_item(const ad_parameters &f, int repeat = 0, int repeats = 1)
        : ad_item(f.first + ((long long)blockIdx.x * repeats + repeat) * AD_BLOCK + threadIdx.x, f)
    {
    }

    /* The item with the number `own`. */
    __device__ ad_item(long long own, const ad_parameters &f)
    {
        lane = threadIdx.x % AD_WARP;
        warp_first = own - lane;
        live = own < f.end;
        status = live ? 0 : AD_IDLE;
        scratch = f.scratch + blockIdx.x * f.slots * AD_BLOCK + threadIdx.x;
        /* Dividing 64-bit integers is slow. A product with the reciprocal is at most 1 too small.
         */
        long long rest = live ? own : f.end - 1;
#pragma unroll
        for (int d = AD_RANK - 1; d > 0; d--) {
            long long outer = __umul64hi(rest, f.reciprocals[d]);
            outer += rest - outer * f.extents[d] >= f.extents[d];
            index[d] = rest - outer * f.extents[d];
            rest = outer;
        }
        index[0] = rest;
        draw_row = AD_RANK == 1 ? own : rest;
    }

    /* The item's slot of scratch memory. The threads of a block are adjacent, so accesses
     * coalesce. */
    __device__ double &slot(long long number) const
    {
        return scratch[number * AD_BLOCK];
    }

    /* The instruction AD_CHECK. */
    __device__ void check(double condition, int failure)
    {
        status = status == 0 && condition == 0 ? failure : status;
    }

    /* Takes over the status with which the item left the kernel before this one. */
    __device__ void resume(int earlier_status)
    {
        status = earlier_status;
        live = status != AD_IDLE;
    }

    /* Whether the item may write to ports. */
    __device__ bool stores(const ad_parameters &f) const
    {
        return live && !(AD_GROWING_ARRAYS && f.is_sizing);
    }
};

/* The address of a column in the item's row. ADJACENT says that the last stride is 1. `shape` is
 * the place itself or one with equal strides, which lets the compiler compute the offset once for
 * both. */
template <class T, bool ADJACENT>
AD_DEVICE T *ad_element(const ad_place &place, const ad_place &shape, const ad_item &item,
                        long long column)
{
    long long offset = 0;
#pragma unroll
    for (int d = 0; d < AD_RANK; d++)
        offset += item.index[d] * (ADJACENT && d == AD_RANK - 1 ? 1 : shape.strides[d]);
    return (T *)place.data + offset + column * place.column_stride;
}

/* The address of a column in the row that a value names. ADJACENT_ROWS and ADJACENT_COLUMNS say
 * which stride is known to be 1. */
template <class T, bool ADJACENT_ROWS = false, bool ADJACENT_COLUMNS = false>
AD_DEVICE T *ad_row(const ad_place &place, long long row, long long column)
{
    return (T *)place.data + row * (ADJACENT_ROWS ? 1 : place.strides[0]) +
           column * (ADJACENT_COLUMNS ? 1 : place.column_stride);
}

/* It is never written, and so reads as 0 in any type. */
static __device__ long long ad_zero_word;

/* The address for a load that may be skipped. A skipped load reads a zero elsewhere, since a branch
 * around it would hold up the loads that follow. */
template <class T> AD_DEVICE const T *ad_unless(bool skipped, const T *element)
{
    return skipped ? (const T *)&ad_zero_word : element;
}

/* A read-only load. For doubles it is volatile, so that it stays where source.c put it: the
 * compiler would otherwise move it down to its use, and expose its latency. */
template <class T> AD_DEVICE T ad_load_now(const T *element)
{
    return __ldg(element);
}

AD_DEVICE double ad_load_now(const double *element)
{
    double value;
    asm volatile("ld.global.nc.f64 %0, [%1];" : "=d"(value) : "l"(element));
    return value;
}

/* COUNT neighbouring columns of the rows of a warp's items, staged in shared memory. Where each row
 * lies together, the lanes' own elements are far apart. So the warp copies the window in the order
 * of memory, which coalesces, and each lane then uses its row of the copy. The odd pitch of those
 * rows avoids bank conflicts. */
template <class T, int COUNT> struct ad_window {
    static constexpr int pitch = COUNT | 1;
    T *corner; /* the window's first element in global memory */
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

    /* This lane's element in a column of the window. */
    __device__ double &operator[](int column) const
    {
        return tile[lane * pitch + column];
    }

    /* Copies the window in. Rows past the last item repeat it. */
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

    /* Copies out the columns that have a bit in COLUMNS. */
    template <unsigned COLUMNS> __device__ void store(const ad_parameters &f) const
    {
        if (AD_GROWING_ARRAYS && f.is_sizing)
            return;
        __syncwarp();
#pragma unroll
        for (unsigned k = 0, at = lane; k < COUNT; k++, at += AD_WARP) {
            const int row = at / COUNT, column = at % COUNT;
            if (row < rows && (COLUMNS == (1u << COUNT) - 1 || COLUMNS >> column & 1))
                corner[row * stride + column] = (T)tile[row * pitch + column];
        }
    }
};

/* The remainder of two integers that are not negative and fit 32 bits. */
AD_DEVICE int ad_remainder_of_naturals(unsigned a, unsigned b)
{
    return a % b;
}

/* CUDA has this only for unsigned integers, whose sums have the same bits. */
AD_DEVICE void atomicAdd(long long *element, long long value)
{
    atomicAdd((unsigned long long *)element, (unsigned long long)value);
}

#include "draws.cuh"
#include "reductions.cuh"

#endif
