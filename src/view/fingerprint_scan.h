/* A scan compares memory with fingerprints that were taken of it earlier, or takes them. Each
 * space has its own routine, and this header, which NVRTC also reads, says what both do.
 *
 * A fingerprint is either a copy of one element, or a 64-bit hash of one block of the buffer.
 * A scan visits rows, each cut into chunks; a task is one chunk. */
#ifndef AD_VIEW_FINGERPRINT_SCAN_H
#define AD_VIEW_FINGERPRINT_SCAN_H

#ifdef __CUDACC_RTC__
#define AD_SCAN_FUNCTION static __device__ __forceinline__
#else
#define AD_SCAN_FUNCTION static inline
#endif

enum {
    /* Elements in a block. The hashes then add 2% to the traffic, and the use of one element
     * reads only eight cache lines. */
    AD_SCAN_BLOCK = 64,
    AD_SCAN_CHUNK = 16 * AD_SCAN_BLOCK, /* enough to hide the divisions that locate it */
    AD_SCAN_RANK = 8
};

enum ad_scan_action {
    AD_SCAN_TAKE,
    AD_SCAN_POISON,      /* of copies: sets all their bits, which makes them NaN */
    AD_SCAN_CHECK,       /* raises flags[0] if a fingerprint differs */
    AD_SCAN_CHECK_EDGES, /* the same, for the blocks that also hold elements outside the rows */
    AD_SCAN_FIND_CHANGES /* of copies: also raises flags[1] if an element is the same, and not 0 */
};

typedef struct ad_scan {
    const void *data;
    void *fingerprints;
    unsigned long long *flags, stamp; /* to raise a mark is to make it at least `stamp` */
    long long count;                  /* of the buffer's elements */
    long long offset, extents[AD_SCAN_RANK], strides[AD_SCAN_RANK]; /* of the rows' starts */
    long long length, step; /* of a row; its step is 1 if the fingerprints are hashes */
    long long copy_offset, copy_strides[AD_SCAN_RANK], copy_step; /* the same for the copies */
    long long chunks, tasks;                                      /* in a row, and in all */
    int rank, action;
    int hashed, wide; /* wide: an element has 8 bytes, and not 4 */
} ad_scan;

/* A task's row, and its elements: `length` of them from `first` on, by the scan's step. Under
 * hashes they are whole blocks, but for the buffer's last. */
typedef struct ad_scan_chunk {
    long long row, first, length;
    long long first_copy;
} ad_scan_chunk;

AD_SCAN_FUNCTION ad_scan_chunk ad_scan_locate(const ad_scan *scan, long long task)
{
    long long rest = task / scan->chunks;
    const long long skipped = (task - rest * scan->chunks) * AD_SCAN_CHUNK;
    ad_scan_chunk chunk = {scan->offset, 0, 0, scan->copy_offset + skipped * scan->copy_step};
    for (int d = 0; d < scan->rank; d++) {
        chunk.row += rest % scan->extents[d] * scan->strides[d];
        chunk.first_copy += rest % scan->extents[d] * scan->copy_strides[d];
        rest /= scan->extents[d];
    }
    long long begin = chunk.row, length = scan->length;
    if (scan->hashed) {
        const long long end = (begin + length + AD_SCAN_BLOCK - 1) / AD_SCAN_BLOCK * AD_SCAN_BLOCK;
        begin -= begin % AD_SCAN_BLOCK;
        length = (end < scan->count ? end : scan->count) - begin;
    }
    chunk.first = begin + skipped * scan->step;
    chunk.length = length - skipped < AD_SCAN_CHUNK ? length - skipped : AD_SCAN_CHUNK;
    return chunk;
}

/* Whether the action passes over the block of elements from `first` up to `end`. */
AD_SCAN_FUNCTION int ad_scan_skips(const ad_scan *scan, long long row, long long first,
                                   long long end)
{
    return scan->action == AD_SCAN_CHECK_EDGES && first >= row && end <= row + scan->length;
}

/* The key of a place in a block. It is not linear in the place, or changes to several elements
 * could cancel. The factor is 2^64 over the golden ratio. */
AD_SCAN_FUNCTION unsigned long long ad_scan_key(int place)
{
    unsigned long long key = ((unsigned long long)place + 1) * 0x9e3779b97f4a7c15ULL;
    key = (key ^ key >> 29) * 0x9e3779b97f4a7c15ULL;
    return key ^ key >> 32;
}

/* Whether the bits are those of a floating number other than +0 and -0. */
AD_SCAN_FUNCTION int ad_scan_is_nonzero(unsigned long long bits, int wide)
{
    return bits << (wide ? 1 : 33) != 0;
}

#ifndef __CUDACC_RTC__
#include <adtape/status.h>

/* All addresses are in the routine's space. With 0 threads, OpenMP chooses. */
void ad_host_scan(const ad_scan *scan, int threads);

/* Only queues the scan, as a kernel with that source. gpu/ defines both. */
ad_status ad_cuda_scan(const ad_scan *scan);
extern const char *const ad_cuda_scan_source;
#endif

#endif
