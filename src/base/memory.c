#include "base/memory.h"

#include <stdint.h>
#include <string.h>

void ad_free_variable(void *variable)
{
    void *pointer;
    memcpy(&pointer, variable, sizeof pointer);
    free(pointer);
}

void *ad_array_new(size_t count, size_t size)
{
    return count > PTRDIFF_MAX / size ? NULL : calloc(AD_MAX(count, 1), size);
}

bool ad_array_grow(void *variable, size_t *capacity, size_t needed, size_t size)
{
    if (needed <= *capacity)
        return true;
    const size_t count = AD_MAX(needed, 2 * *capacity + 8);
    void *items;
    memcpy(&items, variable, sizeof items);
    if (count > PTRDIFF_MAX / size || !(items = realloc(items, count * size)))
        return false;
    memcpy(variable, &items, sizeof items);
    *capacity = count;
    return true;
}
