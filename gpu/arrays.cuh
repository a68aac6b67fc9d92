/* Local arrays on the GPU. arrays.h describes their storage. prelude.cuh must come first. */
#ifndef AD_GPU_ARRAYS_CUH
#define AD_GPU_ARRAYS_CUH

/* An item's array in storage. The lanes of a warp are adjacent, so accesses coalesce wherever their
 * indices agree. The functions below take this or an array of C. */
struct ad_stored_array {
    double *first;

    __device__ double &operator[](long long index) const
    {
        return first[index * AD_WARP];
    }
};

/* A warp's share of the storage, which it holds until the end of the kernel.
 *
 * If there are more warps than shares, each warp draws a ticket. The first tickets are good for the
 * share with their number. A later one waits for an entry of a queue, to which each warp that ends
 * appends its share. Whoever holds a share is running, so no warp waits for ever. */
struct ad_share {
    const ad_parameters &f;
    unsigned number;
    double *data; /* the lane's element of the first row */

    __device__ ad_share(const ad_parameters &parameters, const ad_item &item) : f(parameters)
    {
        number = (item.warp_first - f.first) / AD_WARP;
        if (f.leases) {
            if (item.lane == 0)
                number = lease();
            number = __shfl_sync(AD_WHOLE_WARP, number, 0);
            __syncwarp();
        }
        data = f.storage + number * f.share_rows * AD_WARP + item.lane;
    }

    __device__ unsigned lease() const
    {
        const unsigned ticket = atomicAdd(&f.leases[0], 1);
        if (ticket < f.shares)
            return ticket;
        const volatile unsigned *entry = f.leases + AD_LEASE_COUNTERS + (ticket - f.shares);
        while (!*entry)
            __nanosleep(2000);
        __threadfence();
        return *entry - 1;
    }

    __device__ ~ad_share()
    {
        if (!f.leases)
            return;
        __threadfence();
        __syncwarp();
        if (threadIdx.x % AD_WARP == 0)
            atomicExch(f.leases + AD_LEASE_COUNTERS + atomicAdd(&f.leases[1], 1), number + 1);
    }

    /* The item's array that starts at this row. */
    __device__ ad_stored_array array(long long row) const
    {
        return {data + row * AD_WARP};
    }

    /* The warp's table that starts at this row. */
    __device__ double *table(long long row) const
    {
        return data + row * AD_WARP - threadIdx.x % AD_WARP;
    }
};

/* Declares that the item needs this many elements of a growing array. If there are fewer, the item
 * ceases to be live, and the host learns that it must run the launch again with more. */
AD_DEVICE void ad_claim_rows(const ad_parameters &f, ad_item &item, int array, long long needed)
{
    if (item.live && needed > f.array_starts[array + 1] - f.array_starts[array]) {
        atomicMax(&f.needed_rows[array], (unsigned)needed);
        item.resume(AD_IDLE);
    }
}

/* Starts to bring into the cache ROWS rows, from `distance` rows past that of the lane's element.
 * Each lane asks for one line at a time. An address outside the storage does no harm. */
template <int ROWS> AD_DEVICE void ad_prefetch(const double *element, long long distance)
{
    constexpr int line = AD_WINDOW_COLUMNS, lines = ROWS * AD_WARP / line;
    const int lane = threadIdx.x % AD_WARP;
    const double *first = element + distance * AD_WARP + (lane * line - lane);
#pragma unroll
    for (int k = 0; k < lines; k += AD_WARP)
        if (k + lane < lines)
            asm volatile("prefetch.global.L1 [%0];" : : "l"(first + k * line));
}

/* Sets the first `count` elements to 0. */
template <class Array> AD_DEVICE void ad_clear(Array &&array, long long count)
{
    for (long long k = 0; k < count; k++)
        array[k] = 0;
}

/* The instruction AD_STORE_ARRAY. `first` is the address of the first column. */
template <class T, class Array>
AD_DEVICE void ad_store_array(T *first, long long column_stride, const Array &array, int size)
{
    for (int k = 0; k < size; k++)
        first[k * column_stride] = (T)array[k];
}

/* Stores COUNT elements, from element `start` on, through a window. */
template <class T, int COUNT, class Array>
AD_DEVICE void ad_store_window(const ad_parameters &f, const ad_place &place, const ad_item &item,
                               long long first_column, double *tile, const Array &array, int start)
{
    const ad_window<T, COUNT> window(f, place, item, first_column + start, tile);
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        window[k] = item.live ? array[start + k] : 0;
    window.template store<(1u << COUNT) - 1>(f);
}

/* AD_STORE_ARRAY for the item's own row, if its columns are adjacent. The whole warp must call it.
 */
template <class T, int SIZE, class Array>
AD_DEVICE void ad_store_windows(const ad_parameters &f, const ad_place &place, const ad_item &item,
                                long long first_column, double *tile, const Array &array)
{
    constexpr int rest = SIZE % AD_WINDOW_COLUMNS;
    for (int start = 0; start < SIZE - rest; start += AD_WINDOW_COLUMNS)
        ad_store_window<T, AD_WINDOW_COLUMNS>(f, place, item, first_column, tile, array, start);
    if constexpr (rest > 0)
        ad_store_window<T, rest>(f, place, item, first_column, tile, array, SIZE - rest);
}

/* The instruction AD_REDUCE_ARRAY, for an array that is no table. */
template <class Array>
AD_DEVICE double ad_reduce_array(const ad_parameters &f, const ad_item &item, long long reduction,
                                 const Array &array, int size, double skip)
{
    double poison = 0;
    for (int k = 0; k < size; k++) {
        const double element = item.live ? array[k] : 0;
        poison = fma(element, 0.0, poison);
        ad_reduce(f, item, reduction + k, AD_OP_ADD, skip == 0 ? element : 0);
    }
    return poison;
}

/* The instruction AD_REDUCE_ARRAY_M2. */
template <class Array>
AD_DEVICE void ad_reduce_array_m2(const ad_parameters &f, const ad_item &item, long long reduction,
                                  const Array &array, int size, double skip)
{
    for (int k = 0; k < size; k++)
        ad_reduce_m2(f, item, reduction + k, item.live ? array[k] : 0, skip);
}

#endif
