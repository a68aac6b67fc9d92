/* Arrays on the heap: fixed ones that free themselves, and growing vectors. */
#ifndef AD_BASE_MEMORY_H
#define AD_BASE_MEMORY_H

#include "base/macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

/* Declares a pointer that is freed when its variable goes out of scope:
 *
 *     AD_SCOPED double *x = ad_array_new(n, sizeof *x); */
#define AD_SCOPED __attribute__((cleanup(ad_free_variable)))

/* The cleanup function of AD_SCOPED. It takes the address of the pointer. */
void ad_free_variable(void *variable);

/* Allocates a zeroed array, for the caller to free. NULL always means that memory is short or the
 * size overflows: an array of 0 elements is not NULL. */
void *ad_array_new(size_t count, size_t size);

/* The type of a growing array. All-zero bytes are the empty vector, and freeing `items` frees
 * it. */
#define AD_VECTOR(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* ad_vector_reserve makes room for `needed` items in all, and ad_vector_push appends one. If memory
 * is short, both evaluate to false and change nothing. The pushed expression may read the vector,
 * since it is evaluated after the items have moved. */
#define ad_vector_reserve(vector, needed)                                                          \
    ad_array_grow(&(vector)->items, &(vector)->capacity, needed,                                   \
                  sizeof(__typeof__((vector)->items[0])))
#define ad_vector_push(vector, ...)                                                                \
    (ad_vector_reserve(vector, (vector)->count + 1) &&                                             \
     ((vector)->items[(vector)->count] = (__VA_ARGS__), ++(vector)->count))

/* Implements ad_vector_reserve. `variable` is the address of the pointer to the items. */
bool ad_array_grow(void *variable, size_t *capacity, size_t needed, size_t size);

#endif
