/* The cache of compiled code on disk. An entry is the file KEY.kernel: the binary, then
 * the hash of the key and the binary. Whatever goes wrong is a miss, never an
 * error. Any number of threads and processes may share the folder. */
#ifndef AD_BASE_CACHE_DISK_H
#define AD_BASE_CACHE_DISK_H

#include "base/cache/binary.h"
#include "base/cache/hash.h"

#include <limits.h>

typedef struct ad_disk {
    uint64_t most_bytes; /* 0 if the cache is off */
    char folder[PATH_MAX - 64];
} ad_disk;

/* Reads XDG_CACHE_HOME, HOME and ADTAPE_CACHE_MB. */
void ad_disk_locate(ad_disk *disk);

/* A hit counts as a use of the entry. */
ad_binary ad_disk_read(const ad_disk *disk, ad_hash key);

void ad_disk_write(const ad_disk *disk, ad_hash key, ad_binary binary);

/* Removes the least recently used entries until the rest are within the bound. */
void ad_disk_trim(const ad_disk *disk);

#endif
