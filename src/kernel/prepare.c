/* Calls the stages that turn a parallel loop's trace into a launch plan (loop.h), and notes what
 * the loop and its reverse do with each view, so that later runs need not look at the code. */
#include "kernel/prepare.h"

#include "kernel/analyse/analyse.h"
#include "kernel/analyse/races.h"
#include "kernel/reverse/adjoint.h"
#include "kernel/reverse/branch_points.h"
#include "kernel/rolled.h"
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

/* Finds which values the reverse may read, and which adjoints it may add to. */
static ad_status find_reverse_uses(ad_cached_loop *loop, const ad_trace *trace)
{
    const size_t n = loop->view_count;
    AD_SCOPED_BODY reverse = {0};
    AD_TRY(ad_body_reverse_all(&loop->body, trace, loop->has_roots, &reverse));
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
            !loop->uses[v].checks_duplicates)
            AD_TRY(ad_duplicate_check_plan(loop, trace, v));
    }
    return AD_OK;
}

/* Writes the body, with its C loops rolled up if that serves. */
static ad_status analyse(const ad_loop_request *r, ad_body *body)
{
    bool rolled;
    ad_status status = ad_body_analyse_rolled(&r->trace, &r->box, body, &rolled);
    if (status == AD_OK && rolled)
        status = ad_rolled_body_serves(body, &r->trace, r->needs_derivatives, &rolled);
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
