/* Hashing with xxHash's XXH3. */
#include "base/cache/hash.h"

#include <inttypes.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

ad_hash ad_hash_add(ad_hash before, const void *item, size_t bytes)
{
    const XXH128_hash_t own = XXH3_128bits(item, bytes);
    const uint64_t both[] = {before.high, before.low, own.high64, own.low64};
    const XXH128_hash_t hash = XXH3_128bits(both, sizeof both);
    return (ad_hash){hash.high64, hash.low64};
}

int ad_hash_compare(ad_hash a, ad_hash b)
{
    if (a.high != b.high)
        return a.high < b.high ? -1 : 1;
    return (a.low > b.low) - (a.low < b.low);
}

ad_hash_text ad_hash_digits(ad_hash hash)
{
    ad_hash_text digits;
    snprintf(digits.text, sizeof digits.text, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
    return digits;
}
