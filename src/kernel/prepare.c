/* Calls the stages that turn a parallel loop's trace into a launch plan (loop.h), and notes what
 * the loop and its reverse do with each view, so that later runs need not look at the code. */
#include "kernel/prepare.h"

#include "kernel/analyse/analyse.h"
#include "kernel/analyse/races.h"
#include "kernel/reverse/adjoint.h"
#include "kernel/reverse/branch_points.h"
#include "kernel/run/duplicate_check.h"
#include "kernel/run/footprint.h"
#include "kernel/trace/closure.h"

/* Extends the box of values that the tape node must save by those of one access. */
static void note_reverse_read(ad_view_use *use, const ad_access *access, const ad_view_spec *spec)
{
    if (!ad_box_size(&access->domain))
        return;
    const ad_box saved_box = ad_footprint_box(access, spec);
    use->saved_box = ad_box_hull(&use->saved_box, &saved_box);
    use->saved = ad_box_size(&use->saved_box) > 0;
}

/* Writes a reverse of the body. It is not yet known which outputs a sweep will seed, so this
 * differentiates the body as if all were. */
static ad_status write_full_reverse(const ad_body *body, const ad_trace *trace, bool steep,
                                    ad_body *reverse)
{
    const size_t n = trace->views.count;
    AD_SCOPED bool *seeded = ad_array_new(n, sizeof *seeded);
    AD_SCOPED bool *cleared = ad_array_new(n, sizeof *cleared);
    if (!seeded || !cleared)
        return ad_fail_memory();
    for (size_t v = 0; v < n; v++)
        seeded[v] = trace->views.items[v].buffer->adjoint != NULL;
    return ad_body_reverse(body, trace->views.items, n, trace->numbers.count, seeded, steep,
                           cleared, reverse);
}

/* Finds which values the reverse may read, and which adjoints it may add to. */
static ad_status find_reverse_uses(ad_cached_loop *loop, const ad_trace *trace)
{
    const size_t n = loop->view_count;
    AD_SCOPED_BODY reverse = {0};
    AD_TRY(write_full_reverse(&loop->body, trace, loop->has_roots, &reverse));
    for (size_t i = 0; i < reverse.function.code.count; i++) {
        const ad_access *access = ad_body_access_of(&reverse, &reverse.function.code.items[i]);
        if (access && access->slot < n)
            note_reverse_read(&loop->uses[access->slot], access,
                              &trace->views.items[access->slot].spec);
    }
    for (size_t i = 0; i < loop->body.function.code.count; i++) {
        const ad_instr *instr = &loop->body.function.code.items[i];
        const ad_body_port port = ad_body_port_of(&loop->body, instr);
        if (port.kind == AD_PORT_ELEMENT && port.active)
            loop->uses[loop->body.accesses.items[port.which].slot].receives = true;
    }
    return ad_body_find_passive_store(&loop->body, &loop->passive_store);
}

static bool is_loaded(const ad_body *body, const ad_view *views, const ad_buffer *buffer)
{
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_body_port port = ad_body_port_of(body, &body->function.code.items[i]);
        if (port.kind == AD_PORT_ELEMENT &&
            views[body->accesses.items[port.which].slot].buffer == buffer)
            return true;
    }
    return false;
}

/* Notes which views the loop writes or replaces, and plans the checks of indirect assignments. */
static ad_status find_writes(ad_cached_loop *loop, const ad_trace *trace)
{
    const ad_view *views = trace->views.items;
    for (size_t i = 0; i < loop->body.function.code.count; i++) {
        const ad_instr *store = &loop->body.function.code.items[i];
        const ad_body_port port = ad_body_port_of(&loop->body, store);
        if (store->kind != AD_STORE || !ad_body_port_is_access(port))
            continue;
        const uint32_t v = loop->body.accesses.items[port.which].slot;
        loop->uses[v].written = true;
        loop->uses[v].replaced |= ad_body_replaces(&loop->body, store, views) &&
                                  !is_loaded(&loop->body, views, views[v].buffer);
        if (port.kind == AD_PORT_ASSIGN && loop->body.accesses.items[port.which].indirect &&
            !loop->uses[v].duplicate_check.launches.count)
            AD_TRY(ad_duplicate_check_plan(loop, trace, v));
    }
    return AD_OK;
}

/* Whether the body leaves to the duplicate check an assignment whose indices are not from data. */
static bool assigns_in_any_order(const ad_body *body)
{
    for (size_t p = 0; p < body->ports.count; p++) {
        if (body->ports.items[p].kind != AD_PORT_ASSIGN)
            continue;
        const ad_access *access = &body->accesses.items[body->ports.items[p].which];
        if (access->in_region && access->indirect && !access->from_data)
            return true;
    }
    return false;
}

/* Finds out whether a body whose C loops have been rolled up does all that the unrolled one would:
 * it is accepted, and its sums and those of its reverse have a fixed order. */
static ad_status check_rolled(const ad_loop_request *r, const ad_body *body, bool *serves)
{
    const size_t n = r->trace.views.count;
    const ad_view *views = r->trace.views.items;
    AD_TRY(ad_body_check_races(body, views));
    *serves = !assigns_in_any_order(body) && !ad_body_adds_in_any_order(body, views);
    if (!*serves || !r->needs_derivatives)
        return AD_OK;
    AD_SCOPED_BODY reverse = {0};
    AD_TRY(write_full_reverse(body, &r->trace, false, &reverse));
    AD_SCOPED ad_view *slots = ad_array_new(2 * n, sizeof *slots);
    if (!slots)
        return ad_fail_memory();
    for (size_t v = 0; v < n; v++)
        slots[v] = slots[n + v] = views[v];
    *serves = !ad_body_adds_in_any_order(&reverse, slots);
    return AD_OK;
}

/* Writes the body, with its C loops rolled up if that serves. */
static ad_status analyse(const ad_loop_request *r, ad_body *body)
{
    bool rolled;
    ad_status status = ad_body_analyse_rolled(&r->trace, &r->box, body, &rolled);
    if (status == AD_OK && rolled)
        status = check_rolled(r, body, &rolled);
    if ((status == AD_OK && rolled) || status == AD_ERROR_MEMORY)
        return status;
    ad_body_free(body);
    AD_TRY(ad_body_analyse(&r->trace, &r->box, body));
    return ad_body_check_races(body, r->trace.views.items);
}

ad_status ad_loop_prepare(ad_cached_loop *loop, const void *context)
{
    const ad_loop_request *r = context;
    const ad_view *views = r->trace.views.items;
    const ad_loop *closure = r->loop->closure;
    if (closure)
        AD_TRY(ad_closure_check(closure, closure == r->loop ? &r->trace : NULL));
    AD_TRY(analyse(r, &loop->body));
    AD_TRY(find_writes(loop, &r->trace));
    AD_TRY(ad_footprint_find_reads(loop, views));
    loop->passive_store = -1;
    AD_SCOPED_BODY counting = {0};
    if (r->needs_derivatives)
        AD_TRY(ad_loop_find_branch_points(loop, &r->trace, &counting));
    if (r->recorded)
        AD_TRY(find_reverse_uses(loop, &r->trace));
    return ad_schedule_body(loop->counts_branch_points ? &counting : &loop->body, views,
                            loop->view_count, NULL, &loop->plan);
}
