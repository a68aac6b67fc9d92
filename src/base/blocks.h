/* Large blocks of memory, from a private jemalloc arena if the program has
 * jemalloc, else from mmap. Sanitizers see inside neither, so owners poison
 * what is not in use. */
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

enum {
    AD_HUGE_PAGE = 2 << 20
};

typedef struct ad_block {
    void *memory; /* page-aligned, not zeroed; NULL if memory was short */
    size_t bytes;
} ad_block;

ad_block ad_block_new(size_t bytes);

/* Leaves the block empty. An empty block is ignored. The arena keeps the pages for reuse. */
void ad_block_free(ad_block *block);

/* The same, but the pages go back to the system. After the last block, the arena is trimmed. */
void ad_block_discard(ad_block *block);

/* Gives the pages that the arena keeps back to the system, unless they are few. */
void ad_blocks_trim(void);

#endif
