/* A kernel cache of the run's own, so that a cold start is cold whatever ran
 * before, and the user's cache is left alone. */
#ifndef HARNESS_CACHE_H
#define HARNESS_CACHE_H

#include <stdbool.h>

/* Makes it the cache of this process and its children, until the program exits. */
bool cache_create(void);

/* Gives a child an empty cache that no other process uses. It lies inside the parent's, so it is
 * removed even if the child is killed. */
bool cache_create_private(void);

/* Removes the library's kernels from the cache that cache_create made. */
void cache_empty(void);

#endif
