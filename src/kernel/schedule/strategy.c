/* Chooses how each addition is made free of races, from the way in which its items share elements.
 * phase.h lists the strategies. For a parallel loop over i and j:
 *
 *     y[i][j] += t      each item has an element of its own            gather
 *     y[i] += t         the items along a dimension share one          partial sums
 *     y[i + j] += t     they share in some other way                   atomic
 *     y[k[i]] += t      the data decide                                atomic
 *
 * The first two add in a fixed order, so they give the same bits on every run. */
#include "kernel/analyse/races.h"
#include "kernel/schedule/steps.h"

static ad_store_strategy strategy_of(const ad_access *access, const ad_view *view)
{
    if (ad_access_is_exclusive(access, view))
        return AD_STRATEGY_GATHER;
    ad_view region = ad_access_region(access, view);
    /* See whether elements are still shared without the dimensions that the offset ignores. */
    for (int d = 0; d < region.spec.rank; d++)
        region.spec.extents[d] = region.spec.strides[d] ? region.spec.extents[d] : 1;
    return access->indirect || ad_view_overlaps_itself(&region) ? AD_STRATEGY_ATOMIC
                                                                : AD_STRATEGY_PARTIAL_SUMS;
}

/* Returns how far the access is from the middle of a stencil: 0 for y[i], and 1 for y[i - 1]. */
static int64_t distance_from_centre(const ad_access *access)
{
    int64_t distance = 0;
    for (int v = 0; v < AD_MAX_RANK; v++)
        distance += llabs(access->index[v].constant);
    return distance;
}

/* Whether an addition through `access` is listed before an output that is already there. Additions
 * come first, sorted by their distance from the centre. So the middle of a stencil leads its group,
 * and the groups of different views have the same owners. */
static bool goes_before(const ad_schedule *s, const ad_access *access, const ad_output *other)
{
    return other->strategy == AD_STRATEGY_DIRECT ||
           distance_from_centre(ad_output_access(s, other)) > distance_from_centre(access);
}

void ad_schedule_list_outputs(ad_schedule *s)
{
    for (size_t i = 0; i < s->body->function.code.count; i++) {
        const ad_instr *store = &s->body->function.code.items[i];
        ad_output output = {
            .store = store, .port = ad_body_port_of(s->body, store), .domain = s->body->box};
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
            for (; at && goes_before(s, access, &s->outputs[at - 1]); at--)
                s->outputs[at] = s->outputs[at - 1];
        }
        s->outputs[at] = output;
    }
}
