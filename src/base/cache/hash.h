/* 128-bit hashes, which name kernels and check the disk cache. */
#ifndef AD_BASE_CACHE_HASH_H
#define AD_BASE_CACHE_HASH_H

#include <stddef.h>
#include <stdint.h>

typedef struct ad_hash {
    uint64_t high, low;
} ad_hash;

enum {
    AD_HASH_DIGITS = 32
};

typedef struct ad_hash_text {
    char text[AD_HASH_DIGITS + 1];
} ad_hash_text;

/* The hash of a sequence of items, from that of the items before. Boundaries count. */
ad_hash ad_hash_add(ad_hash before, const void *item, size_t bytes);

int ad_hash_compare(ad_hash a, ad_hash b);

ad_hash_text ad_hash_digits(ad_hash hash);

#endif
