/* Hashes of 64 bits, and a map from them to small numbers, for the steps of reroll.h. */
#ifndef AD_IR_REROLL_MAP_H
#define AD_IR_REROLL_MAP_H

#include "base/memory.h"

#include <stdint.h>

/* Extends a hash by one word. Every bit of the two affects every bit of the result. */
static inline uint64_t ad_mix(uint64_t hash, uint64_t word)
{
    /* The factors are odd, and are the leading bits of 1 / phi, 1 / sqrt(2) and 1 / sqrt(3). */
    uint64_t x = (hash + 1) * UINT64_C(0x9e3779b97f4a7c15);
    x = ((x ^ x >> 32) + word) * UINT64_C(0xb504f333f9de6485);
    x = (x ^ x >> 29) * UINT64_C(0x93cd3a2c8198e269);
    return x ^ x >> 32;
}

/* An entry of a map. It is empty while its value is 0. */
typedef struct ad_map_entry {
    uint64_t key;
    uint32_t value;
} ad_map_entry;

/* A hash table with open addressing. All-zero bytes are the empty map. */
typedef struct ad_map {
    ad_map_entry *entries;
    size_t size, used;
} ad_map;

/* Returns the place of the key's value, which is 0 if the key is new. The caller then stores
 * another number there, before the next call. Returns NULL if memory is short. */
uint32_t *ad_map_at(ad_map *map, uint64_t key);

/* Frees the entries, and leaves the empty map. AD_SCOPED_MAP does so at the end of the block. */
void ad_map_free(ad_map *map);
#define AD_SCOPED_MAP __attribute__((cleanup(ad_map_free))) ad_map

#endif
