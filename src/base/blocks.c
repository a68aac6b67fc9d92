/* Large blocks of memory from jemalloc or mmap: see blocks.h. */
#include "base/blocks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/types.h>

/* These references are weak, and so NULL in a program without jemalloc. Linking jemalloc here would
 * replace the program's malloc, and break dlopen. */
extern void *mallocx(size_t size, int flags) __attribute__((weak));
extern void dallocx(void *pointer, int flags) __attribute__((weak));
extern int mallctl(const char *name, void *old, size_t *old_size, void *value, size_t size)
    __attribute__((weak));

/* The flags of mallocx, encoded as jemalloc's MALLOCX_ macros do. An alignment is a power of 2. */
enum {
    ALIGN_TO_PAGE = 12,
    ALIGN_TO_HUGE_PAGE = 21,
    NO_THREAD_CACHE = 1 << 8,
    ARENA_SHIFT = 20
};

/* Faulting a page in again costs a hundred times its reuse, so the arena keeps freed pages until it
 * is trimmed. jemalloc's own decay will not do: it drops blocks of 8 MiB or more at once, and its
 * clock stands still while an arena is not used. */
enum {
    KEPT_FOR_GOOD =
        16
        << 20 /* bytes that need no trim, so that small tapes can come and go without page faults */
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static unsigned arena;
static int arena_flags; /* 0 if there is no arena */

/* These counters decide when to trim. They are not updated together, but a race between threads
 * only makes a trim come sooner or later. */
static atomic_size_t used_bytes, largest_bytes;
static atomic_size_t peak_bytes; /* the most in use since the last purge */

/* Writes one of the arena's settings, or runs one of its commands. */
static void control_arena(const char *setting, void *value, size_t size)
{
    char name[64];
    (void)snprintf(name, sizeof name, "arena.%u.%s", arena, setting);
    mallctl(name, NULL, NULL, value, size);
}

void ad_blocks_trim(void)
{
    const size_t used = used_bytes;
    if (peak_bytes <= used + KEPT_FOR_GOOD)
        return;
    peak_bytes = used;
    control_arena("purge", NULL, 0);
}

static void create_arena(void)
{
    size_t size = sizeof arena;
    if (!mallocx || !dallocx || !mallctl || mallctl("arenas.create", &arena, &size, NULL, 0))
        return;
    ssize_t never = -1;
    control_arena("dirty_decay_ms", &never, sizeof never);
    arena_flags = (int)((arena + 1) << ARENA_SHIFT) | NO_THREAD_CACHE;
}

static void *allocate_in_arena(size_t bytes)
{
    /* A block that is larger than all before it can reuse none of them. Without this trim, a
     * problem that grows would keep the memory of all its earlier sizes. */
    if (bytes > largest_bytes)
        ad_blocks_trim();
    void *memory =
        mallocx(bytes, arena_flags | (bytes >= AD_HUGE_PAGE ? ALIGN_TO_HUGE_PAGE : ALIGN_TO_PAGE));
    if (!memory)
        return NULL;
    if (bytes > largest_bytes)
        largest_bytes = bytes;
    const size_t used = atomic_fetch_add(&used_bytes, bytes) + bytes;
    if (used > peak_bytes)
        peak_bytes = used;
    return memory;
}

static void free_in_arena(const ad_block *block)
{
    dallocx(block->memory, arena_flags);
    used_bytes -= block->bytes;
}

ad_block ad_block_new(size_t bytes)
{
    pthread_once(&once, create_arena);
    void *memory =
        arena_flags ? allocate_in_arena(bytes)
                    : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!memory || memory == MAP_FAILED)
        return (ad_block){0};
    if (bytes >= AD_HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return (ad_block){memory, bytes};
}

void ad_block_free(ad_block *block)
{
    if (!block->memory)
        return;
    ad_unpoison(block->memory, block->bytes);
    if (arena_flags)
        free_in_arena(block);
    else
        munmap(block->memory, block->bytes);
    *block = (ad_block){0};
}

void ad_block_discard(ad_block *block)
{
    if (arena_flags)
        (void)madvise(block->memory, block->bytes, MADV_DONTNEED);
    ad_block_free(block);
    if (used_bytes == 0)
        ad_blocks_trim();
}
