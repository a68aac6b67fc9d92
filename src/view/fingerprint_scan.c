/* Takes and checks the fingerprints of host memory, on several threads if there is enough of it.
 * fingerprint_scan.h defines the terms. */
#include "view/fingerprint_scan.h"

#include "base/macros.h"
#include "base/threads.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
    CACHE_LINE = 64,
    PAGE = 4096, /* the hardware prefetches only within a page, so we ask for the next */
    ELEMENTS_PER_THREAD = 1 << 15 /* about 10 microseconds, which pays for waking a thread */
};

/* What the threads of a scan share. The tasks are cut into `slices` ranges, which they take in
 * turn. */
typedef struct job {
    const ad_scan *scan;
    int slices;
    atomic_int next_slice;
    atomic_bool raised[2];
} job;

static uint64_t keys[AD_SCAN_BLOCK];

static void make_keys(void)
{
    for (int place = 0; place < AD_SCAN_BLOCK; place++)
        keys[place] = ad_scan_key(place);
}

/* The bits of element `at`, which has 8 bytes if `wide`, and otherwise 4. */
static inline uint64_t load(const void *data, int64_t at, bool wide)
{
    uint64_t eight;
    uint32_t four;
    if (wide)
        memcpy(&eight, (const char *)data + at * 8, sizeof eight);
    else
        memcpy(&four, (const char *)data + at * 4, sizeof four);
    return wide ? eight : four;
}

/* Hashes an even number of 64-bit words. Each is XORed with its key, pairs of them are multiplied
 * to 128 bits, and the XORs of the products' halves are summed. That takes one scalar
 * multiplication for 16 bytes, which keeps up with memory on any processor. */
AD_INLINE_ uint64_t hash_words(const char *block, int words)
{
    for (int line = 0; line < words * 8; line += CACHE_LINE)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the array. */
        __builtin_prefetch((const void *)((uintptr_t)block + (uintptr_t)(PAGE + line)));
    uint64_t sum = 0;
#pragma GCC unroll 32
    for (int k = 0; k < words; k += 2) {
        const __uint128_t product = (__uint128_t)(load(block, k, true) ^ keys[k]) *
                                    (load(block, k + 1, true) ^ keys[k + 1]);
        sum += (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return sum;
}

/* The buffer's last block may be short, and is then padded with zeros. */
static uint64_t hash_block(const ad_scan *scan, int64_t first, int64_t length)
{
    const int64_t size = scan->wide ? 8 : 4;
    const char *block = (const char *)scan->data + first * size;
    uint64_t padded[AD_SCAN_BLOCK];
    if (length < AD_SCAN_BLOCK)
        block = memcpy(memset(padded, 0, sizeof padded), block, (size_t)(length * size));
    return scan->wide ? hash_words(block, AD_SCAN_BLOCK) : hash_words(block, AD_SCAN_BLOCK / 2);
}

static void scan_hashes(const ad_scan *scan, ad_scan_chunk chunk, bool *raised)
{
    const int64_t end = chunk.first + chunk.length;
    for (int64_t first = chunk.first; first < end; first += AD_SCAN_BLOCK) {
        const int64_t length = AD_MIN(end - first, AD_SCAN_BLOCK);
        if (ad_scan_skips(scan, chunk.row, first, first + length))
            continue;
        const uint64_t sum = hash_block(scan, first, length);
        _Atomic uint64_t *fingerprint =
            (_Atomic uint64_t *)scan->fingerprints + first / AD_SCAN_BLOCK;
        /* Rows that share a block store the same hash, perhaps from two threads. */
        if (scan->action == AD_SCAN_TAKE)
            atomic_store_explicit(fingerprint, sum, memory_order_relaxed);
        else
            raised[0] |= atomic_load_explicit(fingerprint, memory_order_relaxed) != sum;
    }
}

static void scan_copies(const ad_scan *scan, ad_scan_chunk chunk, bool *raised)
{
    const int64_t size = scan->wide ? 8 : 4;
    /* Contiguous elements are handled all at once, unless each must be looked at. */
    const int64_t together =
        scan->step == 1 && scan->copy_step == 1 && scan->action != AD_SCAN_FIND_CHANGES
            ? chunk.length
            : 1;
    for (int64_t k = 0; k < chunk.length; k += together) {
        const char *now = (const char *)scan->data + (chunk.first + k * scan->step) * size;
        char *fingerprint =
            (char *)scan->fingerprints + (chunk.first_copy + k * scan->copy_step) * size;
        if (scan->action == AD_SCAN_TAKE)
            memcpy(fingerprint, now, (size_t)(together * size));
        else if (scan->action == AD_SCAN_POISON)
            memset(fingerprint, 0xff, (size_t)(together * size));
        else if (together > 1 ? memcmp(fingerprint, now, (size_t)(together * size)) != 0
                              : load(fingerprint, 0, scan->wide) != load(now, 0, scan->wide))
            raised[0] = true;
        else if (scan->action == AD_SCAN_FIND_CHANGES)
            raised[1] |= ad_scan_is_nonzero(load(now, 0, scan->wide), scan->wide);
    }
}

static void work(void *context)
{
    job *j = context;
    const ad_scan *scan = j->scan;
    const int64_t share = (scan->tasks + j->slices - 1) / j->slices;
    bool raised[2] = {false, false};
    for (int slice; (slice = atomic_fetch_add(&j->next_slice, 1)) < j->slices;)
        for (int64_t task = slice * share; task < AD_MIN((slice + 1) * share, scan->tasks); task++)
            (scan->hashed ? scan_hashes : scan_copies)(scan, ad_scan_locate(scan, task), raised);
    for (int k = 0; k < 2; k++)
        if (raised[k])
            atomic_store(&j->raised[k], true);
}

void ad_host_scan(const ad_scan *scan, int threads)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_keys);
    const int64_t useful = scan->tasks / scan->chunks * scan->length / ELEMENTS_PER_THREAD;
    const int usual = omp_get_max_threads(), wanted = threads ? AD_MIN(threads, usual) : usual;
    job j = {.scan = scan, .slices = (int)AD_MAX(AD_MIN(useful, wanted), 1)};
    if (j.slices > 1 && scan->action != AD_SCAN_CHECK_EDGES)
        ad_threads_run(j.slices, work, &j);
    else
        work(&j);
    for (int k = 0; k < 2; k++)
        if (atomic_load(&j.raised[k]))
            scan->flags[k] = AD_MAX(scan->flags[k], scan->stamp);
}
