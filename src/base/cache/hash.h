/* 128-bit hashes. They are the keys of the caches, name CUDA kernels, and detect damaged files.
 * They are wide enough to be taken as unique, but are not cryptographic. */
#ifndef AD_BASE_CACHE_HASH_H
#define AD_BASE_CACHE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* The hash of a sequence of items. Any value, such as all zeros, can stand for the empty one. */
typedef struct ad_hash {
    uint64_t high, low;
} ad_hash;

enum {
    AD_HASH_DIGITS = 32 /* in hexadecimal */
};

/* A string in a struct, so that a function can return it. */
typedef struct ad_hash_text {
    char text[AD_HASH_DIGITS + 1];
} ad_hash_text;

/* Extends the hash of a sequence by one item. Boundaries count: "ab", "c" differs from "a", "bc".
 */
ad_hash ad_hash_add(ad_hash before, const void *item, size_t bytes);

/* Orders two hashes, with a result like that of strcmp. */
int ad_hash_compare(ad_hash a, ad_hash b);

/* Writes a hash in hexadecimal. */
ad_hash_text ad_hash_digits(ad_hash hash);

#endif
