/* The kernel that scans device memory for writes that a recording did not see: it takes or checks
 * fingerprints, as view/fingerprint_scan.h describes. A warp takes one task at a time. */
#include "view/fingerprint_scan.h"

typedef unsigned long long ad_bits;

/* Reads element `at` of an array whose elements have 8 bytes if `wide`, and otherwise 4. */
static __device__ __forceinline__ ad_bits ad_bits_at(const void *data, long long at, int wide)
{
    return wide ? ((const ad_bits *)data)[at] : ((const unsigned *)data)[at];
}

/* A block's hash is the sum of this term over its elements. Such a hash is of the NH family, and
 * misses a change with a chance of 2^-32. */
static __device__ __forceinline__ ad_bits ad_scan_term(ad_bits bits, ad_bits key)
{
    const ad_bits keyed = bits ^ key;
    return (keyed & 0xffffffffULL) * (keyed >> 32);
}

/* Takes or checks the hashes of one chunk's blocks. Bit k of the result asks for flag k to be
 * raised. */
static __device__ __forceinline__ int ad_scan_hashes(const ad_scan &scan, ad_scan_chunk chunk,
                                                     int lane)
{
    static_assert(AD_SCAN_BLOCK == 64, "each lane takes two elements of a block");
    enum {
        BLOCKS = AD_SCAN_CHUNK / AD_SCAN_BLOCK
    };
    const ad_bits keys[2] = {ad_scan_key(lane), ad_scan_key(lane + 32)};
    const long long end = chunk.first + chunk.length;
    ad_bits sums[BLOCKS];
    /* All loads come before any shuffle, so that many are in flight at once. */
#pragma unroll
    for (int b = 0; b < BLOCKS; b++) {
        const long long first = chunk.first + b * AD_SCAN_BLOCK;
        const long long stop = first + AD_SCAN_BLOCK < end ? first + AD_SCAN_BLOCK : end;
        const bool wanted = !ad_scan_skips(&scan, chunk.row, first, stop);
        sums[b] = 0;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            /* The term of an element that equals its key is 0. */
            const long long at = first + 32 * half + lane;
            sums[b] += ad_scan_term(wanted && at < stop ? ad_bits_at(scan.data, at, scan.wide)
                                                        : keys[half],
                                    keys[half]);
        }
    }
    ad_bits own = 0; /* lane b keeps the hash of block b */
#pragma unroll
    for (int b = 0; b < BLOCKS; b++) {
        for (int distance = 16; distance > 0; distance /= 2)
            sums[b] += __shfl_xor_sync(0xffffffffu, sums[b], distance);
        own = lane == b ? sums[b] : own;
    }
    const long long first = chunk.first + lane * AD_SCAN_BLOCK;
    const long long stop = first + AD_SCAN_BLOCK < end ? first + AD_SCAN_BLOCK : end;
    if (first >= end || ad_scan_skips(&scan, chunk.row, first, stop))
        return 0;
    ad_bits *print = (ad_bits *)scan.fingerprints + first / AD_SCAN_BLOCK;
    if (scan.action != AD_SCAN_TAKE)
        return *print != own;
    *print = own;
    return 0;
}

/* Takes, poisons or checks the copies of one chunk's elements. Bit k of the result asks for flag k
 * to be raised. */
static __device__ __forceinline__ int ad_scan_copies(const ad_scan &scan, ad_scan_chunk chunk,
                                                     int lane)
{
    const bool stores = scan.action == AD_SCAN_TAKE || scan.action == AD_SCAN_POISON;
    int raised = 0;
    for (long long k = lane; k < chunk.length; k += 32) {
        const ad_bits now = scan.action == AD_SCAN_POISON
                                ? ~0ULL
                                : ad_bits_at(scan.data, chunk.first + k * scan.step, scan.wide);
        const long long at = chunk.first_copy + k * scan.copy_step;
        if (stores && scan.wide)
            ((ad_bits *)scan.fingerprints)[at] = now;
        else if (stores)
            ((unsigned *)scan.fingerprints)[at] = (unsigned)now;
        else if (ad_bits_at(scan.fingerprints, at, scan.wide) != now)
            raised |= 1;
        else if (scan.action == AD_SCAN_FIND_CHANGES && ad_scan_is_nonzero(now, scan.wide))
            raised |= 2;
    }
    return raised;
}

extern "C" __global__ void AD_KERNEL(const __grid_constant__ ad_scan scan)
{
    const int lane = threadIdx.x % 32;
    const long long warps = (long long)gridDim.x * (blockDim.x / 32);
    int raised = 0;
    for (long long task = (long long)blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
         task < scan.tasks; task += warps) {
        const ad_scan_chunk chunk = ad_scan_locate(&scan, task);
        raised |=
            scan.hashed ? ad_scan_hashes(scan, chunk, lane) : ad_scan_copies(scan, chunk, lane);
    }
    for (int k = 0; k < 2; k++)
        if (__any_sync(0xffffffffu, raised >> k & 1) && lane == 0)
            atomicMax(scan.flags + k, scan.stamp);
}
