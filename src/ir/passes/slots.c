#include "ir/passes/passes.h"

/* Slots wait in one list for each time at which they become free. Links hold a
 * slot plus one, so that 0 ends a list. */
ad_status ad_slots_assign(ad_lifetime *values, size_t count, uint32_t end, uint32_t *slots)
{
    AD_SCOPED uint32_t *waiting = ad_array_new((size_t)end + 1, sizeof *waiting);
    AD_SCOPED uint32_t *next = ad_array_new(count, sizeof *next);
    if (!waiting || !next)
        return ad_fail_memory();
    uint32_t unused = 0, now = 0;
    *slots = 0;
    for (ad_lifetime *value = values; value < values + count; value++) {
        if (value->born >= value->dies)
            continue;
        for (; now <= value->born; now++)
            while (waiting[now]) {
                const uint32_t slot = waiting[now] - 1;
                waiting[now] = next[slot];
                next[slot] = unused;
                unused = slot + 1;
            }
        value->slot = unused ? unused - 1 : (*slots)++;
        unused = unused ? next[value->slot] : 0;
        next[value->slot] = waiting[value->dies];
        waiting[value->dies] = value->slot + 1;
    }
    return AD_OK;
}
