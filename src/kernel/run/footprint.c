/* Reports to the recording which parts of its views a parallel loop reads and writes. See
 * footprint.h. */
#include "kernel/run/footprint.h"

#include "kernel/run/indirect_loads.h"
#include "view/state/track.h"

ad_box ad_footprint_box(const ad_access *access, const ad_view_spec *spec)
{
    ad_box box;
    for (int v = 0; v < AD_MAX_RANK; v++)
        box.along[v] = v >= spec->rank    ? (ad_range){0, 1}
                       : access->indirect ? (ad_range){0, spec->extents[v]}
                                          : ad_affine_range(&access->index[v], &access->domain);
    return box;
}

ad_view ad_footprint_window(const ad_view *view, const ad_box *box)
{
    ad_view window = *view;
    window.spec.layout = AD_LAYOUT_STRIDED;
    for (int v = 0; v < view->spec.rank; v++) {
        window.offset += box->along[v].begin * view->spec.strides[v];
        window.spec.extents[v] = box->along[v].end - box->along[v].begin;
    }
    return window;
}

/* Returns the access of instruction i if it touches slot v, and otherwise NULL. */
static const ad_access *access_at(const ad_body *body, size_t i, size_t v)
{
    const ad_access *access = ad_body_access_of(body, &body->function.code.items[i]);
    return access && access->slot == v ? access : NULL;
}

/* Lists boxes that cover the affine loads from slot v, and counts the indirect ones. A load joins
 * the box before it if their hull is no larger than the two together, as in a stencil. */
static ad_status find_reads(const ad_body *body, const ad_view_spec *spec, size_t v,
                            ad_view_use *use)
{
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_instr *load = &body->function.code.items[i];
        const ad_access *access = access_at(body, i, v);
        if (!access || load->kind == AD_STORE)
            continue;
        use->indirect_loads += access->indirect;
        use->loads_in_regions |= access->indirect && access->in_region;
        if (access->indirect || !ad_box_size(&access->domain))
            continue;
        const ad_box box = ad_footprint_box(access, spec);
        ad_box *open = use->reads.count ? &use->reads.items[use->reads.count - 1] : NULL;
        const ad_box hull = open ? ad_box_hull(open, &box) : box;
        if (open && ad_box_size(&hull) <= ad_box_size(open) + ad_box_size(&box))
            *open = hull;
        else if (!ad_vector_push(&use->reads, box))
            return ad_fail_memory();
    }
    return AD_OK;
}

ad_status ad_footprint_find_reads(ad_cached_loop *loop, const ad_view *views)
{
    for (size_t v = 0; v < loop->view_count; v++)
        AD_TRY(find_reads(&loop->body, &views[v].spec, v, &loop->uses[v]));
    return AD_OK;
}

static ad_status track_loads(const ad_cached_loop *loop, const ad_trace *trace, size_t v,
                             int threads)
{
    const ad_view *view = &trace->views.items[v];
    const ad_view_use *use = &loop->uses[v];
    if (use->indirect_loads) {
        bool listed;
        AD_TRY(ad_track_indirect_loads(loop, trace, (uint32_t)v, &listed));
        if (!listed)
            return ad_track_access(view, AD_READS, threads);
    }
    for (size_t k = 0; k < use->reads.count; k++) {
        const ad_view window = ad_footprint_window(view, &use->reads.items[k]);
        AD_TRY(ad_track_access(&window, AD_READS, threads));
    }
    return AD_OK;
}

static ad_status track_stores(const ad_body *body, const ad_view *view, size_t v, int threads)
{
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_instr *store = &body->function.code.items[i];
        const ad_access *access = access_at(body, i, v);
        if (!access || store->kind != AD_STORE || !ad_box_size(&access->domain))
            continue;
        const bool assigns_all = ad_body_port_of(body, store).kind == AD_PORT_ASSIGN &&
                                 !store->args[AD_SKIP] && ad_access_fills_region(access);
        const ad_view region = ad_access_region(access, view);
        AD_TRY(ad_track_access(&region, assigns_all ? AD_OVERWRITES : AD_UPDATES, threads));
    }
    return AD_OK;
}

/* All loads are reported before any store, since two views may share a buffer. */
ad_status ad_footprint_track_access(const ad_cached_loop *loop, const ad_trace *trace, int threads)
{
    const ad_view *views = trace->views.items;
    for (size_t v = 0; v < loop->view_count; v++)
        if (ad_track_needs_parts(&views[v]))
            AD_TRY(track_loads(loop, trace, v, threads));
    for (size_t v = 0; v < loop->view_count; v++)
        if (loop->uses[v].written && ad_track_needs_parts(&views[v]))
            AD_TRY(track_stores(&loop->body, &views[v], v, threads));
    return AD_OK;
}

static void track_written(const ad_body *body, const ad_view *view, size_t v)
{
    for (size_t i = 0; i < body->function.code.count; i++) {
        const ad_access *access = access_at(body, i, v);
        if (access && body->function.code.items[i].kind == AD_STORE) {
            const ad_view region = ad_access_region(access, view);
            ad_track_wrote(&region);
        }
    }
}

void ad_footprint_track_writes(const ad_cached_loop *loop, const ad_view *views)
{
    for (size_t v = 0; v < loop->view_count; v++) {
        if (!loop->uses[v].written)
            continue;
        if (ad_track_needs_parts(&views[v]))
            track_written(&loop->body, &views[v], v);
        else
            ad_track_wrote(&views[v]);
    }
}
