#include "base/arena.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/types.h>
#include <unistd.h>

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

/* Faulting a page in again costs a hundred times its reuse, so the arena keeps freed pages while
 * they are in demand. jemalloc's own decay will not do: it drops blocks of 8 MiB or more at once,
 * and its clock stands still while an arena is not used. */
enum {
    KEPT_FOR_GOOD = 16 << 20, /* bytes; so few are not worth a thread */
    IDLE_SECONDS = 2,         /* with no allocation for this long, the pages are not in demand */
    BUSY_SECONDS = 10         /* jemalloc's default, after which even those in demand go */
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static unsigned arena;
static int arena_flags; /* 0 if there is no arena */

static atomic_size_t freed_bytes; /* since the last purge */
static atomic_size_t largest_bytes;
static atomic_bool has_allocated, is_purge_due;

static void control_arena(const char *setting, void *value, size_t size)
{
    char name[64];
    (void)snprintf(name, sizeof name, "arena.%u.%s", arena, setting);
    mallctl(name, NULL, NULL, value, size);
}

/* Gives the free pages back to the system. */
static void purge(void)
{
    freed_bytes = 0;
    control_arena("purge", NULL, 0);
}

static void *wait_and_purge(void *unused)
{
    for (int waited = 0; waited < BUSY_SECONDS; waited += IDLE_SECONDS) {
        has_allocated = false;
        sleep(IDLE_SECONDS);
        if (!has_allocated)
            break;
    }
    is_purge_due = false;
    purge();
    return unused;
}

/* The program may never call us again, so a thread waits. It takes none of the program's signals.
 */
static void purge_later(void)
{
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    pthread_t thread;
    const bool started = pthread_create(&thread, NULL, wait_and_purge, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (started) {
        pthread_detach(thread);
    } else {
        is_purge_due = false;
        purge();
    }
}

/* A forked child does not inherit that thread. */
static void forget_purge(void)
{
    is_purge_due = false;
}

static void create_arena(void)
{
    size_t size = sizeof arena;
    if (!mallocx || !dallocx || !mallctl || mallctl("arenas.create", &arena, &size, NULL, 0))
        return;
    ssize_t never = -1;
    control_arena("dirty_decay_ms", &never, sizeof never);
    pthread_atfork(NULL, NULL, forget_purge);
    arena_flags = (int)((arena + 1) << ARENA_SHIFT) | NO_THREAD_CACHE;
}

static void *allocate_in_arena(size_t bytes)
{
    has_allocated = true;
    /* No freed block is large enough, so a problem that grows would hold all its earlier sizes. */
    if (bytes > largest_bytes && freed_bytes > KEPT_FOR_GOOD)
        purge();
    void *memory =
        mallocx(bytes, arena_flags | (bytes >= AD_HUGE_PAGE ? ALIGN_TO_HUGE_PAGE : ALIGN_TO_PAGE));
    if (memory && bytes > largest_bytes)
        largest_bytes = bytes;
    return memory;
}

static void free_in_arena(const ad_block *block)
{
    dallocx(block->memory, arena_flags);
    freed_bytes += block->bytes;
    if (freed_bytes > KEPT_FOR_GOOD && !atomic_exchange(&is_purge_due, true))
        purge_later();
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
