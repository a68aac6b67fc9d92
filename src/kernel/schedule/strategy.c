#include "kernel/analyse/races.h"
#include "kernel/schedule/steps.h"

static ad_store_strategy strategy_of(const ad_access *access, const ad_view *view)
{
    if (ad_access_is_exclusive(access, view))
        return AD_STRATEGY_GATHER;
    ad_view region = ad_access_region(access, view);
    for (int d = 0; d < region.spec.rank; d++)
        region.spec.extents[d] = region.spec.strides[d] ? region.spec.extents[d] : 1;
    return access->indirect || ad_view_overlaps_itself(&region) ? AD_STRATEGY_ATOMIC
                                                                : AD_STRATEGY_PARTIAL_SUMS;
}

static int64_t distance_from_centre(const ad_access *access)
{
    int64_t distance = 0;
    for (int v = 0; v < AD_MAX_RANK; v++)
        distance += llabs(access->index[v].constant);
    return distance;
}

/* The middle of a stencil leads, so that the groups of different views line up. */
void ad_schedule_list_outputs(ad_schedule *s)
{
    for (size_t i = 0; i < s->body->function.code.count; i++) {
        const ad_instr *store = &s->body->function.code.items[i];
        ad_output output = {store, ad_body_port_of(s->body, store), .domain = s->body->box};
        if (store->kind != AD_STORE)
            continue;
        if (ad_body_port_is_access(output.port))
            output.domain = ad_output_access(s, &output)->domain;
        if (!ad_box_size(&output.domain))
            continue;
        size_t at = s->count++;
        if (output.port.kind == AD_PORT_ADD) {
            const ad_access *access = ad_output_access(s, &output);
            output.strategy = strategy_of(access, &s->slots[access->slot]);
            for (; at && (!s->outputs[at - 1].strategy ||
                          distance_from_centre(ad_output_access(s, &s->outputs[at - 1])) >
                              distance_from_centre(access));
                 at--)
                s->outputs[at] = s->outputs[at - 1];
        }
        s->outputs[at] = output;
    }
}
