/* Groups a body's stores, and puts the groups into passes. */
#include "kernel/schedule/phase.h"
#include "view/layout.h"

#include <string.h>

/* Below this many items, launches for the border cost more than its conditions. */
enum {
    WORTH_SPLITTING = 2048
};

/* Listing a term and summing it in a hash table costs about as much as clearing and adding this
 * many elements of a dense shadow. */
enum {
    ELEMENTS_PER_SPARSE_TERM = 8
};

typedef struct ad_schedule {
    const ad_body *body;
    const ad_view *slots;
    ad_output *outputs;
    size_t count;
} ad_schedule;

static const ad_access *ad_output_access(const ad_schedule *s, const ad_output *output)
{
    return &s->body->accesses.items[output->port.which];
}

static ad_view ad_output_region(const ad_schedule *s, const ad_output *leader)
{
    ad_access access = *ad_output_access(s, leader);
    access.domain = leader->domain;
    return ad_access_region(&access, &s->slots[access.slot]);
}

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

/* Whether item i of `access` touches what item i + shift of `leader` would. */
static bool find_shift(const ad_access *leader, const ad_access *access, const ad_view *view,
                       int64_t *shift)
{
    unsigned seen = 0;
    if (leader->slot != access->slot || ad_view_overlaps_itself(view))
        return false;
    for (int v = 0; v < view->spec.rank; v++) {
        const ad_affine *own = &access->index[v];
        const int d = ad_affine_dimension(own);
        const int64_t gap = own->constant - leader->index[v].constant;
        if (d == AD_MANY_DIMENSIONS ||
            memcmp(own->coefficients, leader->index[v].coefficients, sizeof own->coefficients) != 0)
            return false;
        if (d == AD_NO_DIMENSION ? gap != 0 : seen >> d & 1 || gap % own->coefficients[d] != 0)
            return false;
        if (d != AD_NO_DIMENSION) {
            shift[d] = gap / own->coefficients[d];
            seen |= 1U << d;
        }
    }
    for (int d = 0; d < AD_MAX_RANK; d++)
        if (!(seen >> d & 1) && leader->domain.along[d].begin != access->domain.along[d].begin)
            return false;
    return true;
}

static int64_t distance_from_centre(const ad_access *access)
{
    int64_t distance = 0;
    for (int v = 0; v < AD_MAX_RANK; v++)
        distance += llabs(access->index[v].constant);
    return distance;
}

/* The middle of a stencil leads, so that the groups of different views line up. */
static void ad_schedule_list_outputs(ad_schedule *s)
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

static bool needs_wide(const ad_schedule *s, const ad_output *output)
{
    return output->strategy == AD_STRATEGY_ATOMIC &&
           s->slots[ad_output_access(s, output)->slot].spec.type != AD_FLOAT64;
}

static ad_view_spec dense_shape_for(const ad_view *view)
{
    ad_view_spec shape = view->spec;
    shape.type = AD_FLOAT64;
    shape.adjoint = shape.stable = false;
    if (!ad_view_overlaps_itself(view))
        ad_spec_pack(&shape);
    return shape;
}

static bool shares_wide(const ad_schedule *s, const ad_output *a, const ad_output *b)
{
    return needs_wide(s, b) && ad_output_access(s, a)->slot == ad_output_access(s, b)->slot &&
           a->port.high == b->port.high;
}

/* Makes the shadow of this output and of all later ones that share it. */
static ad_status add_wide(const ad_schedule *s, ad_output *first, ad_launch_plan *plan)
{
    const uint32_t slot = ad_output_access(s, first)->slot;
    const ad_view *view = &s->slots[slot];
    const int64_t few = ad_view_size(view) / ELEMENTS_PER_SPARSE_TERM;
    int64_t terms = 0;
    for (ad_output *output = first; output < s->outputs + s->count; output++) {
        if (!shares_wide(s, first, output))
            continue;
        output->wide = (uint32_t)plan->wides.count;
        output->first_term = terms;
        terms = AD_MIN(terms + ad_box_size(&output->domain), few);
    }
    ad_wide_temporary wide = {.slot = slot, .sparse = plan->space == AD_HOST && terms < few};
    wide.shape =
        wide.sparse ? (ad_view_spec){AD_SHAPE(terms, 2), .strides = {2, 1}} : dense_shape_for(view);
    return ad_vector_push(&plan->wides, wide) ? AD_OK : ad_fail_memory();
}

static ad_status add_wides(const ad_schedule *s, ad_launch_plan *plan)
{
    for (ad_output *output = s->outputs; output < s->outputs + s->count; output++) {
        const ad_output *first = s->outputs;
        if (!needs_wide(s, output))
            continue;
        while (!shares_wide(s, output, first))
            first++;
        if (first == output)
            AD_TRY(add_wide(s, output, plan));
    }
    return AD_OK;
}

/* The body and its slots as the launches see them: with the shadows, which have no memory yet. */
typedef struct ad_redirection {
    ad_body body; /* owns only its accesses */
    ad_view *slots;
    ad_buffer *buffers;
} ad_redirection;

static void ad_redirection_free(ad_redirection *r)
{
    free(r->body.accesses.items);
    free(r->slots);
    free(r->buffers);
}

static ad_status ad_schedule_widen(ad_schedule *s, ad_launch_plan *plan, ad_redirection *r)
{
    AD_TRY(add_wides(s, plan));
    const size_t wides = plan->wides.count;
    if (!wides)
        return AD_OK;
    const size_t count = plan->slot_count;
    r->body = *s->body;
    ad_access *accesses = ad_array_new(r->body.accesses.count, sizeof *accesses);
    r->body.accesses.items = accesses;
    r->slots = ad_array_new(count + wides, sizeof *r->slots);
    r->buffers = ad_array_new(wides, sizeof *r->buffers);
    if (!accesses || !r->slots || !r->buffers)
        return ad_fail_memory();
    memcpy(accesses, s->body->accesses.items, r->body.accesses.count * sizeof *accesses);
    memcpy(r->slots, s->slots, count * sizeof *r->slots);
    for (size_t k = 0; k < wides; k++)
        r->slots[count + k] = (ad_view){plan->wides.items[k].shape, &r->buffers[k], 0};
    for (ad_output *output = s->outputs; output < s->outputs + s->count; output++) {
        if (!needs_wide(s, output))
            continue;
        if (plan->wides.items[output->wide].sparse)
            output->strategy = AD_STRATEGY_SPARSE;
        else
            accesses[output->port.which].slot = plan->slot_count + output->wide;
    }
    s->body = &r->body;
    s->slots = r->slots;
    return AD_OK;
}

static void ad_schedule_form_groups(const ad_schedule *s)
{
    for (uint32_t o = 0; o < s->count; o++) {
        ad_output *output = &s->outputs[o];
        output->leader = o;
        for (uint32_t l = 0; l < o && output->strategy == AD_STRATEGY_GATHER && output->leader == o;
             l++) {
            ad_output *leader = &s->outputs[l];
            int64_t shift[AD_MAX_RANK] = {0};
            if (leader->leader != l || leader->strategy != AD_STRATEGY_GATHER ||
                !find_shift(ad_output_access(s, leader), ad_output_access(s, output),
                            &s->slots[ad_output_access(s, output)->slot], shift))
                continue;
            const ad_box owners = ad_box_shifted(&output->domain, shift);
            leader->domain = ad_box_hull(&leader->domain, &owners);
            output->leader = l;
            memcpy(output->shift, shift, sizeof shift);
        }
    }
}

/* Whether the view gains the output's terms only once the launches are done. */
static bool is_deferred(const ad_output *output)
{
    return output->strategy == AD_STRATEGY_PARTIAL_SUMS || output->strategy == AD_STRATEGY_SPARSE;
}

static bool is_blocked(const ad_schedule *s, uint32_t o)
{
    const ad_output *output = &s->outputs[o];
    const ad_view region = ad_output_region(s, output);
    for (uint32_t l = 0; l < o; l++) {
        const ad_output *other = &s->outputs[l];
        if (other->leader != l || other->phase != output->phase || is_deferred(other) ||
            (other->strategy == AD_STRATEGY_ATOMIC && output->strategy == AD_STRATEGY_ATOMIC))
            continue;
        const ad_view others = ad_output_region(s, other);
        if (ad_views_overlap(&region, &others))
            return true;
    }
    return false;
}

/* Assignments come last, since a neighbour may load what they overwrite. Returns the last pass. */
static uint32_t ad_schedule_assign_phases(const ad_schedule *s)
{
    uint32_t last = 0;
    bool assigns = false, shifts = false;
    for (uint32_t o = 0; o < s->count; o++) {
        ad_output *output = &s->outputs[o];
        output->phase = s->outputs[output->leader].phase;
        while (output->leader == o && output->strategy != AD_STRATEGY_DIRECT &&
               !is_deferred(output) && is_blocked(s, o))
            output->phase++;
        last = AD_MAX(last, output->phase);
        assigns |= output->port.kind == AD_PORT_ASSIGN;
    }
    for (size_t o = 0; o < s->count; o++)
        shifts |= s->outputs[o].phase == last && s->outputs[o].leader != o;
    last += assigns && shifts;
    for (size_t o = 0; o < s->count; o++)
        if (s->outputs[o].strategy == AD_STRATEGY_DIRECT)
            s->outputs[o].phase = last;
    return last;
}

/* A fresh slot needs no zeroing if a group of the first pass covers it. */
static bool claim_fresh(const ad_schedule *s, uint32_t slot)
{
    for (size_t o = 0; o < s->count; o++) {
        ad_output *output = &s->outputs[o];
        if (output->leader == o && output->phase == 0 && output->strategy == AD_STRATEGY_GATHER &&
            ad_output_access(s, output)->slot == slot &&
            ad_box_size(&output->domain) == ad_view_size(&s->slots[slot])) {
            output->strategy = AD_STRATEGY_GATHER_FRESH;
            return true;
        }
    }
    return false;
}

static ad_status add_partial_sums(const ad_schedule *s, ad_output *output, ad_launch_plan *plan)
{
    ad_partial_sums partial = {
        *ad_output_access(s, output), {.rank = AD_MAX_RANK, .space = plan->space}, UINT32_MAX};
    const ad_view region = ad_output_region(s, output);
    bool is_single = true;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        partial.shape.extents[d] = region.spec.extents[d];
        is_single &= !region.spec.strides[d];
    }
    if (is_single)
        partial.result = plan->results++;
    output->partial = (uint32_t)plan->partials.count;
    return ad_vector_push(&plan->partials, partial) ? AD_OK : ad_fail_memory();
}

/* A GPU pays little for conditions and much for launches. The CPU runs the interior
 * without conditions, and the border in slabs. */
static ad_status ad_phase_add_launches(const ad_phase *phase, ad_launch_plan *plan)
{
    ad_box box = {0}, interior;
    for (size_t o = 0; o < phase->count; o++)
        if (phase->outputs[o].phase == phase->number && phase->outputs[o].leader == o)
            box = ad_box_hull(&box, &phase->outputs[o].domain);
    if (!ad_box_size(&box))
        return AD_OK;
    AD_TRY(ad_phase_lower(phase, &box, plan, &interior));
    const int64_t size = ad_box_size(&box), inner = ad_box_size(&interior);
    if (plan->space != AD_HOST || size < WORTH_SPLITTING || inner == size || inner < size / 4)
        return AD_OK;
    ad_planned_launch_free(&plan->launches.items[--plan->launches.count]);
    /* It goes first, and brings into the cache what the slabs would wait for. */
    AD_TRY(ad_phase_lower(phase, &interior, plan, &(ad_box){0}));
    for (int d = 0; d < AD_MAX_RANK; d++) {
        const ad_range sides[] = {{box.along[d].begin, interior.along[d].begin},
                                  {interior.along[d].end, box.along[d].end}};
        for (int side = 0; side < 2; side++) {
            box.along[d] = sides[side];
            if (ad_box_size(&box))
                AD_TRY(ad_phase_lower(phase, &box, plan, &(ad_box){0}));
        }
        box.along[d] = interior.along[d];
    }
    return AD_OK;
}

ad_status ad_schedule_body(const ad_body *body, const ad_view *slots, size_t count,
                           const bool *fresh, ad_launch_plan *plan)
{
    *plan = (ad_launch_plan){.space = count ? slots[0].spec.space : AD_HOST,
                             .results = body->results,
                             .slot_count = (uint32_t)count};
    AD_SCOPED ad_output *outputs = ad_array_new(body->ports.count, sizeof *outputs);
    if (!outputs)
        return ad_fail_memory();
    ad_schedule s = {body, slots, outputs, 0};
    ad_schedule_list_outputs(&s);
    __attribute__((cleanup(ad_redirection_free))) ad_redirection redirection = {0};
    AD_TRY(ad_schedule_widen(&s, plan, &redirection));
    ad_schedule_form_groups(&s);
    const uint32_t last = ad_schedule_assign_phases(&s);
    for (uint32_t slot = 0; fresh && slot < count; slot++)
        if (fresh[slot] && !claim_fresh(&s, slot) && !ad_vector_push(&plan->zeroed, slot))
            return ad_fail_memory();
    for (size_t o = 0; o < s.count; o++)
        if (outputs[o].strategy == AD_STRATEGY_PARTIAL_SUMS)
            AD_TRY(add_partial_sums(&s, &outputs[o], plan));
    for (uint32_t number = 0; number <= last; number++)
        AD_TRY(ad_phase_add_launches(&(ad_phase){s.body, s.slots, outputs, s.count, number}, plan));
    return AD_OK;
}
