/* Chooses how each addition is made free of races, from the way in which its items share elements.
 * phase.h lists the strategies. For a parallel loop over i and j:
 *
 *     y[i][j] += t      each item has an element of its own            gather
 *     y[i] += t         the items along a dimension share one          partial sums
 *     y[i + j] += t     they share in some other way                   atomic
 *     y[k[i]] += t      the data decide                                atomic
 *
 * And inside an inner loop with the counter k:
 *
 *     y[i][j][k] += t   no other item has the element                  own
 *     y[k] += t         all items add to the same ones in turn         array, or interchange.h
 *
 * All but atomic additions have a fixed order, so they give the same bits on every run. */
#include "kernel/analyse/races.h"
#include "kernel/run/footprint.h"
#include "kernel/schedule/interchange.h"

#include <math.h>

enum {
    /* Each item zeroes and sums all of its array, so that must not be much larger than the part to
     * which it adds. The factor allows for a triangle, or for one column of a few. */
    ELEMENTS_PER_TURN = 8,
    SPARE_ELEMENTS = 64
};

static ad_store_strategy strategy_in_region(const ad_body *body, const ad_access *access,
                                            const ad_view *view)
{
    if (ad_access_is_items_own(body, access, view))
        return AD_STRATEGY_OWN;
    const ad_box elements = ad_footprint_box(access, &view->spec);
    const double most =
        access->from_data ? access->turns : ELEMENTS_PER_TURN * access->turns + SPARE_ELEMENTS;
    return (double)ad_box_size(&elements) <= fmin(most, INT32_MAX) ? AD_STRATEGY_ARRAY
                                                                   : AD_STRATEGY_ATOMIC;
}

static ad_store_strategy strategy_of(const ad_body *body, const ad_access *access,
                                     const ad_view *view)
{
    if (access->in_region)
        return strategy_in_region(body, access, view);
    if (ad_access_is_exclusive(access, view))
        return AD_STRATEGY_GATHER;
    ad_view region = ad_access_region(access, view);
    /* See whether elements are still shared without the dimensions that the offset ignores. */
    for (int d = 0; d < region.spec.rank; d++)
        region.spec.extents[d] = region.spec.strides[d] ? region.spec.extents[d] : 1;
    return access->indirect || ad_view_overlaps_itself(&region) ? AD_STRATEGY_ATOMIC
                                                                : AD_STRATEGY_PARTIAL_SUMS;
}

ad_status ad_addition_is_atomic(const ad_body *body, ad_ref store, const ad_view *slots,
                                bool *is_atomic)
{
    const ad_access *access = ad_body_access_of(body, &body->function.code.items[store]);
    const ad_view *view = &slots[access->slot];
    *is_atomic =
        ad_box_size(&access->domain) && strategy_of(body, access, view) == AD_STRATEGY_ATOMIC;
    if (!*is_atomic)
        return AD_OK;
    AD_SCOPED_REGIONS regions = {0};
    AD_TRY(ad_regions_find(&body->function, &regions));
    bool is_interchanged;
    AD_TRY(
        ad_interchange_plan(body, &regions, store, view, &(ad_interchange){0}, &is_interchanged));
    *is_atomic = !is_interchanged;
    return AD_OK;
}

/* Returns how far the access is from the middle of a stencil: 0 for y[i], and 1 for y[i - 1]. */
static int64_t distance_from_centre(const ad_access *access)
{
    int64_t distance = 0;
    for (int v = 0; v < AD_MAX_RANK; v++)
        distance += llabs(access->index[v].constant);
    return distance;
}

/* Additions come first, sorted by their distance from the centre. So the middle of a stencil leads
 * its group, and the groups of different views have the same owners. */
static int compare_outputs(const void *first, const void *second)
{
    const ad_output *a = first, *b = second;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return (a->store > b->store) - (a->store < b->store);
}

/* A gather that overlaps atomic additions needs a launch of its own, which would run the inner
 * loops again. It is cheaper to make it atomic too, and its sums had no fixed order anyway. */
void ad_schedule_join_atomic_additions(const ad_schedule *s)
{
    for (const ad_output *atomic = s->outputs; atomic < s->outputs + s->count; atomic++) {
        if (atomic->strategy != AD_STRATEGY_ATOMIC || !atomic->in_region)
            continue;
        for (ad_output *other = s->outputs; other < s->outputs + s->count; other++)
            if ((other->strategy == AD_STRATEGY_GATHER || other->strategy == AD_STRATEGY_OWN) &&
                ad_output_access(s, atomic)->from_data &&
                ad_output_access(s, other)->slot == ad_output_access(s, atomic)->slot)
                other->strategy = AD_STRATEGY_ATOMIC;
    }
}

static void add_output(ad_schedule *s, const ad_instr *store, bool in_if)
{
    const ad_access *access = ad_body_access_of(s->body, store);
    ad_output output = {.store = store,
                        .port = ad_body_port_of(s->body, store),
                        .in_region = access && access->in_region,
                        .in_if = in_if,
                        .distance = INT64_MAX,
                        .domain = access ? ad_access_items(access, s->body->rank) : s->body->box};
    if (!ad_box_size(&output.domain) ||
        (output.port.kind == AD_PORT_FAULT && store->args[AD_VALUE] == AD_REF_ZERO))
        return;
    if (access && output.port.kind == AD_PORT_ADD) {
        output.strategy = strategy_of(s->body, access, &s->slots[access->slot]);
        output.distance = distance_from_centre(access);
    }
    s->outputs[s->count++] = output;
}

void ad_schedule_list_outputs(ad_schedule *s)
{
    const ad_instr *code = s->body->function.code.items;
    int open_ifs = 0;
    for (const ad_instr *instr = code; instr < code + s->body->function.code.count; instr++) {
        open_ifs += instr->kind == AD_IF;
        open_ifs -= instr->kind == AD_END && code[instr->args[AD_LINK]].kind == AD_IF;
        if (instr->kind == AD_STORE || instr->kind == AD_STORE_ARRAY)
            add_output(s, instr, open_ifs > 0);
    }
    qsort(s->outputs, s->count, sizeof *s->outputs, compare_outputs);
}
