/* Heap arrays. */
#ifndef AD_BASE_MEMORY_H
#define AD_BASE_MEMORY_H

#include "base/macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

/* Frees the pointer when its variable goes out of scope. */
#define AD_SCOPED __attribute__((cleanup(ad_free_variable)))
void ad_free_variable(void *variable);

/* A zeroed array. NULL means out of memory, also when count is 0. */
void *ad_array_new(size_t count, size_t size);

/* A growing array; all-zero bytes are the empty one. */
#define AD_VECTOR(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Both yield false, and change nothing, if memory is short. A pushed item may read the vector. */
#define ad_vector_reserve(vector, needed)                                                          \
    ad_array_grow(&(vector)->items, &(vector)->capacity, needed,                                   \
                  sizeof(__typeof__((vector)->items[0])))
#define ad_vector_push(vector, ...)                                                                \
    (ad_vector_reserve(vector, (vector)->count + 1) &&                                             \
     ((vector)->items[(vector)->count] = (__VA_ARGS__), ++(vector)->count))

bool ad_array_grow(void *variable, size_t *capacity, size_t needed, size_t size);

#endif
