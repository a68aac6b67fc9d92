/* Counts fusions, and prevents them. The linker's --wrap sends the library's calls here. */
#include "kernel/bind/fuse.h"
#include "kernel/reverse/pending.h"
#include "script.h"

#define WRAP_CALL(name, ...)                                                                       \
    ad_status real_##name(__VA_ARGS__) __asm__("__real_" #name);                                   \
    ad_status wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                   \
    ad_status wrap_##name(__VA_ARGS__)

fusions fused;
static _Thread_local bool forbidden;
static _Thread_local bool was_fused; /* the pending launch; its entry then has no views */

void allow_fusing(bool allowed)
{
    forbidden = !allowed;
}

WRAP_CALL(ad_pending_submit, ad_pending_launch **pending, const ad_pending_launch *launch,
          bool may_wait, double *results, size_t count)
{
    was_fused = *pending && !(*pending)->loop->view_count;
    return real_ad_pending_submit(pending, launch, may_wait && !forbidden, results, count);
}

static bool has_place(const ad_planned_launch *launch, const ad_planned_place *place)
{
    for (size_t p = 0; p < launch->places.count; p++)
        if (launch->places.items[p].slot == place->slot &&
            launch->places.items[p].offset == place->offset)
            return true;
    return false;
}

WRAP_CALL(ad_launch_plan_fuse, const ad_fusion *fusion, ad_launch_plan *both)
{
    const ad_status status = real_ad_launch_plan_fuse(fusion, both);
    if (status != AD_OK || !both->launches.count)
        return status;
    bool shifted = false;
    for (size_t p = 0; p < both->launches.items->places.count; p++) {
        const ad_planned_place *place = &both->launches.items->places.items[p];
        shifted |=
            place->slot < fusion->first_slots && !has_place(fusion->first->launches.items, place);
    }
    fused.all++;
    fused.shifted += shifted;
    fused.longer += was_fused;
    return status;
}
