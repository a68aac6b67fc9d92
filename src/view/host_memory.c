/* The host's memory space: ad_memory over malloc, and over huge pages for large arrays. */
#include "base/blocks.h"
#include "base/error.h"
#include "base/memory.h"
#include "view/memory.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    CACHE_LINE = 64,
    PAGE = 4096,
    /* How much further into its page each large array starts than the one before. It is near the
     * golden section of a page, so that any few arrays in a row start far apart. */
    STAGGER = 25 * CACHE_LINE
};

static ad_status describe(char *name, size_t size)
{
    if (size) {
        const int threads = omp_get_max_threads();
        snprintf(name, size, "CPU, %d thread%s", threads, threads == 1 ? "" : "s");
    }
    return AD_OK;
}

static ad_status check_pointer(const void *data, size_t bytes)
{
    if (bytes > UINTPTR_MAX - (uintptr_t)data)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%zu bytes at %p pass the end of memory; check the pointer and the strides",
                       bytes, data);
    return AD_OK;
}

/* Large arrays start at different places in a page. If all started at the same place, a loop over
 * several would find all its lines in one set of the cache. */
static ad_status allocate_large(size_t bytes, bool transient, void **data)
{
    static atomic_uint made;
    char *block = bytes <= SIZE_MAX - PAGE ? ad_block_new(bytes + PAGE).memory : NULL;
    *data = block ? block + made++ * STAGGER % PAGE : NULL;
    if (!block)
        return ad_fail_memory();
    /* Dropped pages come back as zeros, near the thread that first touches them,
     * and the gaps of a sparse view cost nothing. Locked pages cannot be dropped. */
    if (!transient && madvise(block, bytes + PAGE, MADV_DONTNEED) != 0)
        memset(*data, 0, bytes);
    return AD_OK;
}

static ad_status allocate(size_t bytes, bool transient, void **data)
{
    if (bytes >= AD_HUGE_PAGE)
        return allocate_large(bytes, transient, data);
    if (posix_memalign(data, CACHE_LINE, AD_MAX(bytes, 1)) != 0) {
        *data = NULL;
        return ad_fail_memory();
    }
    if (!transient)
        memset(*data, 0, bytes);
    return AD_OK;
}

static void release(void *data, size_t bytes, bool transient)
{
    ad_block block = {(char *)data - (uintptr_t)data % PAGE, bytes + PAGE};
    if (bytes < AD_HUGE_PAGE)
        free(data);
    else if (transient)
        ad_block_free(&block);
    else
        ad_block_discard(&block); /* not worth caching: allocate_large would drop its pages */
}

static ad_status allocate_pinned(size_t bytes, void **data)
{
    return allocate(bytes, true, data);
}

static void release_pinned(void *data, size_t bytes)
{
    release(data, bytes, true);
}

static ad_status zero(void *data, size_t bytes)
{
    if (bytes)
        memset(data, 0, bytes);
    return AD_OK;
}

static ad_status copy(void *destination, const void *source, size_t bytes)
{
    if (bytes)
        memcpy(destination, source, bytes);
    return AD_OK;
}

static ad_status fence(void)
{
    return AD_OK;
}

const ad_memory ad_host_memory = {
    .describe = describe,
    .check_pointer = check_pointer,
    .allocate = allocate,
    .release = release,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
    .zero = zero,
    .copy = copy,
    .from_host = copy,
    .to_host = copy,
    .fence = fence,
};
