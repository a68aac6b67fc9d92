/* Compiled code, and files that hold it. */
#ifndef AD_BASE_CACHE_BINARY_H
#define AD_BASE_CACHE_BINARY_H

#include <stdbool.h>
#include <stddef.h>

typedef struct ad_binary {
    char *data; /* from malloc; NULL if there is none */
    size_t bytes;
} ad_binary;

/* All of a regular file. It will be run, so it must belong to this user or to root. */
ad_binary ad_binary_read(const char *path);

/* Writes the parts to an open file, and closes it. The file may be -1, from a failed open. */
bool ad_binary_write(int file, const ad_binary *parts, size_t count);

#endif
