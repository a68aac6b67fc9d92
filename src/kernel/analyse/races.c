/* Tests each store of a body against all of its accesses. See races.h. */
#include "kernel/analyse/races.h"

bool ad_access_is_exclusive(const ad_access *access, const ad_view *view)
{
    const ad_view region = ad_access_region(access, view);
    return !access->indirect && !ad_view_overlaps_itself(&region);
}

bool ad_body_replaces(const ad_body *body, const ad_instr *store, const ad_view *views)
{
    const ad_body_port port = ad_body_port_of(body, store);
    if (port.kind != AD_PORT_ASSIGN || store->args[AD_SKIP])
        return false;
    const ad_access *access = &body->accesses.items[port.which];
    const ad_view whole = ad_buffer_view(views[access->slot].buffer);
    return !access->indirect && ad_box_size(&access->domain) == ad_view_size(&whole);
}

/* Whether a store and another access could conflict, in a way that no later check would find. */
static bool may_meet(const ad_body *body, ad_body_port store, ad_body_port other,
                     const ad_view *views)
{
    const ad_access *x = &body->accesses.items[store.which],
                    *y = &body->accesses.items[other.which];
    if (x == y || !ad_box_size(&x->domain) || !ad_box_size(&y->domain) ||
        (store.kind == AD_PORT_ADD && other.kind == AD_PORT_ADD))
        return false;
    /* Indirect assignments to one view are left to the duplicate check. That covers the load of an
     * element which the item also assigns, so such a load counts as an assignment. */
    if (other.kind == AD_PORT_ELEMENT)
        for (size_t p = 0; p < body->ports.count; p++)
            if (body->ports.items[p].kind == AD_PORT_ASSIGN &&
                body->ports.items[p].which == other.which)
                other.kind = AD_PORT_ASSIGN;
    if (store.kind == other.kind && x->slot == y->slot && x->indirect && y->indirect)
        return false;
    const ad_view first = ad_access_region(x, &views[x->slot]);
    const ad_view second = ad_access_region(y, &views[y->slot]);
    return ad_views_overlap(&first, &second);
}

static ad_status check_store(const ad_body *body, ad_body_port store, const ad_view *views)
{
    const ad_access *access = &body->accesses.items[store.which];
    const ad_view *view = &views[access->slot], region = ad_access_region(access, view);
    if (store.kind == AD_PORT_ASSIGN && ad_view_overlaps_itself(&region))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the loop is a race: several items assign one element of a view, %s; use "
                       "ad_store_add without loading the element, or a reduction",
                       ad_view_to_text(view).text);
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_body_port other = ad_body_port_of(body, &body->function.code.items[i]);
        if (ad_body_port_is_access(other) && may_meet(body, store, other, views))
            return ad_fail(AD_ERROR_ARGUMENT,
                           "the loop is a race: an item may %s an element that another writes, in "
                           "a view, %s; write to a second view",
                           other.kind == AD_PORT_ELEMENT ? "read" : "write",
                           ad_view_to_text(view).text);
    }
    return AD_OK;
}

ad_status ad_body_check_races(const ad_body *body, const ad_view *views)
{
    for (size_t p = 0; p < body->ports.count; p++) {
        const ad_body_port store = body->ports.items[p];
        if (store.kind == AD_PORT_ASSIGN || store.kind == AD_PORT_ADD)
            AD_TRY(check_store(body, store, views));
    }
    return AD_OK;
}
