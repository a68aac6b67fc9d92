/* Allocation of heap arrays: see memory.h. */
#include "base/memory.h"

#include <stdint.h>
#include <string.h>

/* glibc's malloc serves blocks up to this size from a fast per-thread cache, but its calloc does
 * not. So small arrays are allocated with malloc, and zeroed separately. */
enum {
    MOST_CACHED_BYTES = 1024
};

void ad_free_variable(void *variable)
{
    void *pointer;
    memcpy(&pointer, variable, sizeof pointer);
    free(pointer);
}

void *ad_array_new(size_t count, size_t size)
{
    if (count > PTRDIFF_MAX / size)
        return NULL;
    const size_t bytes = AD_MAX(count, 1) * size;
    if (bytes > MOST_CACHED_BYTES)
        return calloc(1, bytes);
    void *items = malloc(bytes);
    /* The compiler would turn malloc and memset back into calloc. */
    if (items)
        explicit_bzero(items, bytes);
    return items;
}

bool ad_array_grow(void *variable, size_t *capacity, size_t needed, size_t size)
{
    if (needed <= *capacity)
        return true;
    const size_t count = AD_MAX(needed, 2 * *capacity + AD_MIN(8, MOST_CACHED_BYTES / size));
    void *items;
    memcpy(&items, variable, sizeof items);
    if (count > PTRDIFF_MAX / size || !(items = realloc(items, count * size)))
        return false;
    memcpy(variable, &items, sizeof items);
    *capacity = count;
    return true;
}
