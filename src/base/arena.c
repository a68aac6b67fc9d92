#include "base/arena.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/types.h>

/* Weak, because linking jemalloc here would replace the program's malloc and
 * break dlopen. The flags are those of jemalloc's MALLOCX_ macros. */
extern void *mallocx(size_t size, int flags) __attribute__((weak));
extern void dallocx(void *pointer, int flags) __attribute__((weak));
extern int mallctl(const char *name, void *old, size_t *old_size, void *value, size_t size)
    __attribute__((weak));

enum {
    ALIGN_TO_PAGE = 12,
    ALIGN_TO_HUGE_PAGE = 21,
    NO_THREAD_CACHE = 1 << 8,
    ARENA_SHIFT = 20
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static int arena_flags; /* 0 if there is no arena */

static void create_arena(void)
{
    unsigned arena;
    size_t size = sizeof arena;
    if (!mallocx || !dallocx || !mallctl || mallctl("arenas.create", &arena, &size, NULL, 0))
        return;
    /* Keep freed pages: faulting them in again costs a hundred times their reuse. */
    char name[64];
    ssize_t never = -1;
    (void)snprintf(name, sizeof name, "arena.%u.dirty_decay_ms", arena);
    mallctl(name, NULL, NULL, &never, sizeof never);
    arena_flags = (int)((arena + 1) << ARENA_SHIFT) | NO_THREAD_CACHE;
}

ad_block ad_block_new(size_t bytes)
{
    pthread_once(&once, create_arena);
    const int alignment = bytes >= AD_HUGE_PAGE ? ALIGN_TO_HUGE_PAGE : ALIGN_TO_PAGE;
    void *memory =
        arena_flags ? mallocx(bytes, arena_flags | alignment)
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
        dallocx(block->memory, arena_flags);
    else
        munmap(block->memory, block->bytes);
    *block = (ad_block){0};
}
