/* Machine code in memory, such as a shared library or a cubin, and the files that hold it. */
#ifndef AD_BASE_CACHE_BINARY_H
#define AD_BASE_CACHE_BINARY_H

#include <stdbool.h>
#include <stddef.h>

/* A block of bytes. */
typedef struct ad_binary {
    char *data; /* from malloc; NULL if there is none */
    size_t bytes;
} ad_binary;

/* Reads all of a regular file, or returns no data. The contents will be run, so the file must
 * belong to this user or to root. The caller frees the data. */
ad_binary ad_binary_read(const char *path);

/* Writes the parts to an open file, closes it, and returns whether all went well. The file may be
 * -1, from a failed open. */
bool ad_binary_write(int file, const ad_binary *parts, size_t count);

#endif
