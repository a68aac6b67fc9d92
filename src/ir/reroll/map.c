/* The map of map.h. It probes linearly, and is at most half full. */
#include "ir/reroll/map.h"

static ad_map_entry *find(const ad_map *map, uint64_t key)
{
    for (uint64_t place = key * UINT64_C(0x9e3779b97f4a7c15) >> 32;; place++) {
        ad_map_entry *entry = &map->entries[place & (map->size - 1)];
        if (!entry->value || entry->key == key)
            return entry;
    }
}

static bool grow(ad_map *map)
{
    ad_map larger = {.size = AD_MAX(4 * map->size, 16), .used = map->used};
    larger.entries = ad_array_new(larger.size, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (size_t e = 0; e < map->size; e++)
        if (map->entries[e].value)
            *find(&larger, map->entries[e].key) = map->entries[e];
    free(map->entries);
    *map = larger;
    return true;
}

uint32_t *ad_map_at(ad_map *map, uint64_t key)
{
    if (2 * map->used >= map->size && !grow(map))
        return NULL;
    ad_map_entry *entry = find(map, key);
    map->used += !entry->value;
    entry->key = key;
    return &entry->value;
}

void ad_map_free(ad_map *map)
{
    free(map->entries);
    *map = (ad_map){0};
}
