/* Looks in a rolled body for the stores that rolling has made worse. See rolled.h. */
#include "kernel/rolled.h"

#include "kernel/analyse/races.h"
#include "kernel/reverse/adjoint.h"
#include "kernel/schedule/launch_plan.h"

/* Whether another access assigns to the same view as this one. */
static bool has_rival(const ad_body *body, uint32_t access)
{
    const ad_access *accesses = body->accesses.items;
    for (const ad_body_port *p = body->ports.items; p < body->ports.items + body->ports.count; p++)
        if (p->kind == AD_PORT_ASSIGN && p->which != access &&
            accesses[p->which].slot == accesses[access].slot)
            return true;
    return false;
}

/* An index that depends on an element or a number was indirect before rolling too. Even so, two
 * assignments through it may have been one then, and would now count as duplicates. */
static ad_status check_stores(const ad_body *body, const ad_view *slots, bool is_reverse,
                              bool *serves)
{
    AD_SCOPED bool *is_data = ad_array_new(body->function.code.count, sizeof *is_data);
    if (!is_data)
        return ad_fail_memory();
    for (ad_ref i = 1; *serves && i < body->function.code.count; i++) {
        const ad_instr *instr = &body->function.code.items[i];
        const ad_body_port port = ad_body_port_of(body, instr);
        const ad_access *access = ad_body_access_of(body, instr);
        is_data[i] = port.kind == AD_PORT_ELEMENT || port.kind == AD_PORT_NUMBER ||
                     is_data[instr->args[0]] || is_data[instr->args[1]] || is_data[instr->args[2]];
        if (instr->kind != AD_STORE || !access || !access->in_region)
            continue;
        const bool was_indirect = is_data[instr->args[AD_ROW]];
        bool is_worse = false;
        if (port.kind == AD_PORT_ASSIGN)
            is_worse =
                !is_reverse && access->indirect && (!was_indirect || has_rival(body, port.which));
        else if (!was_indirect)
            AD_TRY(ad_addition_is_atomic(body, i, slots, &is_worse));
        *serves = !is_worse;
    }
    return AD_OK;
}

ad_status ad_rolled_body_serves(const ad_body *body, const ad_trace *trace, bool with_reverse,
                                bool *serves)
{
    const size_t n = trace->views.count;
    *serves = true;
    AD_TRY(ad_body_check_races(body, trace->views.items));
    AD_TRY(check_stores(body, trace->views.items, false, serves));
    if (!*serves || !with_reverse)
        return AD_OK;
    AD_SCOPED_BODY reverse = {0};
    AD_TRY(ad_body_reverse_all(body, trace, false, &reverse));
    /* The adjoints have the shapes of their views. */
    AD_SCOPED ad_view *slots = ad_array_new(2 * n, sizeof *slots);
    if (!slots)
        return ad_fail_memory();
    for (size_t v = 0; v < n; v++)
        slots[v] = slots[n + v] = trace->views.items[v];
    return check_stores(&reverse, slots, true, serves);
}
