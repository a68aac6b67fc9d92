/* A scan is one pass over part of a buffer, which takes its fingerprints or compares it with them
 * (view/state/fingerprints.h). The host and CUDA each have a routine for it. This header has what
 * they share, and NVRTC reads it too.
 *
 * A fingerprint is either a *copy* of one element, or a 64-bit *hash* of one *block* of the buffer.
 * The part is given as *rows* of equal length. Each row is cut into *chunks*, and one chunk is one
 * *task* for a thread or a warp. */
#ifndef AD_VIEW_FINGERPRINT_SCAN_H
#define AD_VIEW_FINGERPRINT_SCAN_H

#ifdef __CUDACC_RTC__
#define AD_SCAN_FUNCTION static __device__ __forceinline__
#else
#define AD_SCAN_FUNCTION static inline
#endif

enum {
    /* The elements in a block. The hashes then add 2% to the memory traffic, and checking one
     * element reads only eight cache lines. */
    AD_SCAN_BLOCK = 64,
    /* The elements in a chunk: enough to hide the cost of the divisions that locate it. */
    AD_SCAN_CHUNK = 16 * AD_SCAN_BLOCK,
    AD_SCAN_RANK = 8 /* AD_MAX_RANK, whose header NVRTC does not read */
};

/* What a scan does. A check gives its verdict in two *flags*, which are numbers in memory. To
 * *raise* a flag is to make it at least the scan's `stamp`, a number that the caller chooses. */
enum ad_scan_action {
    AD_SCAN_TAKE,        /* stores the fingerprints */
    AD_SCAN_POISON,      /* for copies: sets all their bits, which makes them NaN */
    AD_SCAN_CHECK,       /* raises flags[0] if a fingerprint differs */
    AD_SCAN_CHECK_EDGES, /* checks only the blocks that also have elements outside the row */
    /* for copies: checks, and raises flags[1] if an element is unchanged and not 0 */
    AD_SCAN_FIND_CHANGES
};

/* The arguments of a scan. Offsets, strides and steps count elements. */
typedef struct ad_scan {
    const void *data;                 /* the start of the buffer */
    void *fingerprints;               /* the start of the copies or hashes */
    unsigned long long *flags, stamp; /* see ad_scan_action */
    long long count;                  /* the elements in the buffer */
    /* The rows begin at the elements of an array with this offset, these extents and strides. */
    long long offset, extents[AD_SCAN_RANK], strides[AD_SCAN_RANK];
    long long length, step; /* of each row; the step is 1 if the fingerprints are hashes */
    long long copy_offset, copy_strides[AD_SCAN_RANK], copy_step; /* where the rows' copies lie */
    long long chunks, tasks; /* the chunks in one row, and in all rows */
    int rank, action;        /* the rank of the array of rows, and an ad_scan_action */
    int hashed;              /* the fingerprints are hashes, and not copies */
    int wide;                /* an element has 8 bytes, and not 4 */
} ad_scan;

/* The work of one task: `length` elements from the offset `first` on, by the scan's step. `row` is
 * the offset at which their row begins, and `first_copy` that of the first element's copy. With
 * hashes, the elements are whole blocks, except at the buffer's end. */
typedef struct ad_scan_chunk {
    long long row, first, length;
    long long first_copy;
} ad_scan_chunk;

/* Finds the elements of a task, which is numbered from 0. */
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

/* Whether the action leaves out the block from `first` up to `end`, in the row that begins at
 * `row`. */
AD_SCAN_FUNCTION int ad_scan_skips(const ad_scan *scan, long long row, long long first,
                                   long long end)
{
    return scan->action == AD_SCAN_CHECK_EDGES && first >= row && end <= row + scan->length;
}

/* The number that a hash mixes into the word at this place in a block. It is not linear in the
 * place, or changes to several elements could cancel. The factor is 2^64 over the golden ratio. */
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

/* Runs a scan of host memory. With 0 threads, OpenMP chooses how many. */
void ad_host_scan(const ad_scan *scan, int threads);

/* Queues a scan of CUDA memory on the thread's stream. gpu/ defines it. */
ad_status ad_cuda_scan(const ad_scan *scan);

/* The source of the CUDA kernel that ad_cuda_scan launches. */
extern const char *const ad_cuda_scan_source;
#endif

#endif
