/* Tests each store of a body against all of its accesses. See races.h. */
#include "kernel/analyse/races.h"

#include "kernel/cache.h"
#include "kernel/lone_boxes.h"

#include <string.h>

bool ad_access_is_exclusive(const ad_access *access, const ad_view *view)
{
    const ad_view region = ad_access_region(access, view);
    return !access->indirect && !ad_view_overlaps_itself(&region);
}

bool ad_accesses_stay_with_item(const ad_body *body, const ad_access *a, const ad_access *b,
                                const ad_view *view)
{
    if (a->slot != b->slot || ad_view_overlaps_itself(view))
        return false;
    unsigned told = 0; /* the dimensions in which the element tells which item it belongs to */
    for (int v = 0; v < view->spec.rank; v++) {
        const int d = ad_affine_dimension(&a->index[v]);
        if (d >= 0 && !memcmp(&a->index[v], &b->index[v], sizeof *a->index))
            told |= 1U << d;
    }
    for (int d = 0; d < body->rank; d++)
        if (!(told >> d & 1) && body->box.along[d].end - body->box.along[d].begin > 1)
            return false;
    return true;
}

bool ad_access_is_items_own(const ad_body *body, const ad_access *access, const ad_view *view)
{
    ad_view region = ad_access_region(access, view);
    /* Turns that come back to the same element do no harm. */
    for (int d = body->rank; !access->indirect && d < AD_MAX_RANK; d++)
        region.spec.extents[d] = region.spec.strides[d] ? region.spec.extents[d] : 1;
    return (!access->indirect && !ad_view_overlaps_itself(&region)) ||
           ad_accesses_stay_with_item(body, access, access, view);
}

bool ad_slot_stays_with_items(const ad_body *body, const ad_view *views, uint32_t slot)
{
    const ad_access *accesses = body->accesses.items, *end = accesses + body->accesses.count;
    for (const ad_access *a = accesses; a < end; a++) {
        if (!ad_buffers_may_share(views[a->slot].buffer, views[slot].buffer))
            continue;
        if (a->slot != slot || !a->in_region)
            return false;
        for (const ad_access *b = accesses; b <= a; b++)
            if (b->slot == slot && !ad_accesses_stay_with_item(body, a, b, &views[slot]))
                return false;
    }
    return true;
}

bool ad_body_replaces(const ad_body *body, const ad_instr *store, const ad_view *views)
{
    const ad_body_port port = ad_body_port_of(body, store);
    if (port.kind != AD_PORT_ASSIGN || store->args[AD_SKIP])
        return false;
    const ad_access *access = &body->accesses.items[port.which];
    const ad_view whole = ad_buffer_view(views[access->slot].buffer);
    return ad_access_fills_region(access) && ad_box_size(&access->domain) == ad_view_size(&whole);
}

/* What a body does through one access. */
typedef struct use {
    bool loads, assigns, adds;
} use;

/* Whether a store and another access could conflict, in a way that no later check would find. */
static bool may_meet(const ad_access *x, const use *store, const ad_access *y, const use *other,
                     const ad_view *views)
{
    if (x == y || !ad_buffers_may_share(views[x->slot].buffer, views[y->slot].buffer) ||
        !(other->loads || other->assigns || other->adds) || (store->adds && other->adds) ||
        !ad_box_size(&y->domain))
        return false;
    /* Indirect assignments to one view are left to the duplicate check. That covers the load of an
     * element which the item also assigns. */
    if (store->assigns && other->assigns && x->slot == y->slot && x->indirect && y->indirect)
        return false;
    const ad_view first = ad_access_region(x, &views[x->slot]);
    const ad_view second = ad_access_region(y, &views[y->slot]);
    return ad_views_overlap(&first, &second);
}

/* Whether an item has made all of its loads through `other` before it assigns through `store`. */
static bool reads_first(const ad_body *body, const ad_access *store, const ad_access *other,
                        const ad_view *views)
{
    return !other->first_write && other->last_read < store->first_write &&
           ad_slot_stays_with_items(body, views, store->slot);
}

static ad_status refuse(const ad_body *body, const ad_access *store, const ad_access *other,
                        bool writes, const ad_view *view)
{
    const char *verb = writes ? "write" : "read";
    if ((store->in_region || other->in_region) &&
        ad_accesses_stay_with_item(body, store, other, view))
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "an item may %s an element that it writes in another turn, or in an earlier "
                       "inner loop or branch, in a view, %s; keep the value in the state of ad_for "
                       "or in an ad_table and store it once, or write to a second view",
                       verb, ad_view_to_text(view).text);
    return ad_fail(AD_ERROR_ARGUMENT,
                   "the loop is a race: an item may %s an element that another writes, in "
                   "a view, %s; write to a second view",
                   verb, ad_view_to_text(view).text);
}

static ad_status check_store(const ad_body *body, const use *uses, const ad_slot_box *boxes,
                             size_t k, const ad_view *views)
{
    const ad_access *accesses = body->accesses.items, *access = &accesses[k];
    const ad_view *view = &views[access->slot], region = ad_access_region(access, view);
    if (uses[k].assigns && ad_view_overlaps_itself(&region))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the loop is a race: several items assign one element of a view, %s; use "
                       "ad_store_add without loading the element, or a reduction",
                       ad_view_to_text(view).text);
    const bool has_aliases = ad_view_overlaps_itself(view);
    for (size_t other = 0; !boxes[k].is_alone && other < body->accesses.count; other++) {
        if (!has_aliases && boxes[other].slot == access->slot &&
            ad_boxes_are_apart(&boxes[k].elements, &boxes[other].elements))
            continue;
        if (may_meet(access, &uses[k], &accesses[other], &uses[other], views) &&
            !(uses[k].assigns && reads_first(body, access, &accesses[other], views)))
            return refuse(body, access, &accesses[other], !uses[other].loads, view);
    }
    return AD_OK;
}

ad_status ad_body_check_races(const ad_body *body, const ad_view *views)
{
    AD_SCOPED use *uses = ad_array_new(body->accesses.count, sizeof *uses);
    AD_SCOPED ad_slot_box *boxes = ad_array_new(body->accesses.count, sizeof *boxes);
    if (!uses || !boxes)
        return ad_fail_memory();
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_body_port port = ad_body_port_of(body, &body->function.code.items[i]);
        if (!ad_body_port_is_access(port))
            continue;
        boxes[port.which] = ad_slot_box_of(&body->accesses.items[port.which], views);
        uses[port.which].loads |= port.kind == AD_PORT_ELEMENT;
        uses[port.which].assigns |= port.kind == AD_PORT_ASSIGN;
        uses[port.which].adds |= port.kind == AD_PORT_ADD;
    }
    AD_TRY(ad_find_lone_boxes(boxes, body->accesses.count, views));
    for (size_t k = 0; k < body->accesses.count; k++)
        if ((uses[k].assigns || uses[k].adds) && ad_box_size(&body->accesses.items[k].domain))
            AD_TRY(check_store(body, uses, boxes, k, views));
    return AD_OK;
}
