/* The wrappers of malloc and its kin that fail on demand: see faulty_memory.h. */
#include "faulty_memory.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    MAX_BLOCKS = 4096
};

/* Executors allocate on their worker threads too. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool counting, lasting, failed;
    long countdown;
    void *blocks[MAX_BLOCKS];
    size_t block_count;
} state;

void memory_fail_at(long first, bool lasting)
{
    state.counting = true;
    state.lasting = lasting;
    state.failed = false;
    state.countdown = first;
    state.block_count = 0;
}

bool memory_recover(void)
{
    state.lasting = false;
    return state.failed;
}

size_t memory_leaks(void)
{
    state.counting = false;
    return state.block_count;
}

static bool must_fail(void)
{
    pthread_mutex_lock(&lock);
    const bool fail = state.counting && (state.countdown-- == 0 || (state.failed && state.lasting));
    state.failed |= fail;
    pthread_mutex_unlock(&lock);
    if (fail)
        errno = ENOMEM;
    return fail;
}

static void *remember(void *block)
{
    pthread_mutex_lock(&lock);
    if (state.counting && block && block != MAP_FAILED) {
        if (state.block_count == MAX_BLOCKS)
            abort();
        state.blocks[state.block_count++] = block;
    }
    pthread_mutex_unlock(&lock);
    return block;
}

static void forget(const void *block)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < state.block_count; i++)
        if (state.blocks[i] == block)
            state.blocks[i] = state.blocks[--state.block_count];
    pthread_mutex_unlock(&lock);
}

/* Declares real_NAME, and begins the definition of what stands in for NAME. */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size)
{
    return must_fail() ? NULL : remember(real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return must_fail() ? NULL : remember(real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
    return must_fail() ? NULL : remember(real_aligned_alloc(alignment, size));
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t size)
{
    const int error = must_fail() ? ENOMEM : real_posix_memalign(block, alignment, size);
    remember(error ? NULL : *block);
    return error;
}

WRAP(void *, realloc, void *block, size_t size)
{
    if (must_fail())
        return NULL;
    forget(block);
    return remember(real_realloc(block, size));
}

WRAP(char *, strdup, const char *text)
{
    return must_fail() ? NULL : remember(real_strdup(text));
}

/* It allocates inside the C library, where the linker cannot reach. */
WRAP(void *, tsearch, const void *key, void **root, int (*compare)(const void *, const void *))
{
    return must_fail() ? NULL : real_tsearch(key, root, compare);
}

WRAP(void, free, void *block)
{
    forget(block);
    real_free(block);
}

WRAP(void *, mmap64, void *address, size_t size, int access, int flags, int file, off64_t offset)
{
    return must_fail() ? MAP_FAILED
                       : remember(real_mmap64(address, size, access, flags, file, offset));
}

WRAP(int, munmap, void *block, size_t size)
{
    forget(block);
    return real_munmap(block, size);
}
