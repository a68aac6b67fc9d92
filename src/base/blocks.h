/* Large blocks of memory, for tapes and views. They come from a private jemalloc arena if the
 * program has jemalloc, and otherwise from mmap.
 *
 * AddressSanitizer sees inside neither. The owner of a block therefore marks the bytes that are not
 * in use with ad_poison, and those that are with ad_unpoison. In other builds these do nothing. */
#ifndef AD_BASE_BLOCKS_H
#define AD_BASE_BLOCKS_H

#include <stddef.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define AD_HAS_ASAN
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(AD_HAS_ASAN)
#include <sanitizer/asan_interface.h>
#define ad_poison ASAN_POISON_MEMORY_REGION
#define ad_unpoison ASAN_UNPOISON_MEMORY_REGION
#else
#define ad_poison(address, bytes) ((void)(address), (void)(bytes))
#define ad_unpoison ad_poison
#endif

/* The bytes of a transparent huge page. Blocks of this size or more ask for such pages. */
enum {
    AD_HUGE_PAGE = 2 << 20
};

/* A block of memory. All-zero bytes are the empty block. */
typedef struct ad_block {
    void *memory; /* page-aligned, not zeroed; NULL if memory was short */
    size_t bytes;
} ad_block;

/* Allocates a block. It is empty if memory is short. */
ad_block ad_block_new(size_t bytes);

/* Frees the block and leaves it empty. An empty block is ignored. The arena keeps the pages for
 * reuse. */
void ad_block_free(ad_block *block);

/* Frees the block and returns its pages to the system. If it was the last block in use, this also
 * calls ad_blocks_trim. */
void ad_block_discard(ad_block *block);

/* Returns the freed pages that the arena keeps to the system, unless they come to 16 MiB or
 * less. */
void ad_blocks_trim(void);

#endif
