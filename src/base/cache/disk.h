/* The cache of compiled code on disk. An entry is the file KEY.kernel: the binary, then
 * the hash of the key and the binary. Whatever goes wrong is a miss, never an
 * error. Any number of threads and processes may share the folder. */
#ifndef AD_BASE_CACHE_DISK_H
#define AD_BASE_CACHE_DISK_H

#include "base/cache/binary.h"
#include "base/cache/hash.h"

#include <limits.h>

/* Where the cache is, and how large it may grow. */
typedef struct ad_disk {
    uint64_t most_bytes;        /* 0 if the cache is off */
    char folder[PATH_MAX - 64]; /* leaves room for an entry's name */
} ad_disk;

/* Finds the folder from XDG_CACHE_HOME or HOME, and the bound from ADTAPE_CACHE_MB. */
void ad_disk_locate(ad_disk *disk);

/* Returns the binary under the key, for the caller to free, or no data. A hit counts as a use. */
ad_binary ad_disk_read(const ad_disk *disk, ad_hash key);

/* Stores a binary under the key, in place of any other. It may take the folder past its bound. */
void ad_disk_write(const ad_disk *disk, ad_hash key, ad_binary binary);

/* Removes the entry under the key, if there is one. */
void ad_disk_remove(const ad_disk *disk, ad_hash key);

/* Removes the least recently used entries until the rest are within the bound. */
void ad_disk_trim(const ad_disk *disk);

#endif
