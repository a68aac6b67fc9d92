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

typedef struct schedule {
    const ad_body *body;
    const ad_view *slots;
    ad_output *outputs;
    size_t count;
} schedule;

static const ad_access *access_of(const schedule *s, const ad_output *output)
{
    return &s->body->accesses.items[output->terminal.which];
}

static ad_view region_of(const schedule *s, const ad_output *leader)
{
    ad_access access = *access_of(s, leader);
    access.domain = leader->reach;
    return ad_access_region(&access, &s->slots[access.slot]);
}

static ad_store_strategy manner_of(const ad_access *access, const ad_view *view)
{
    if (ad_access_is_exclusive(access, view))
        return AD_STRATEGY_GATHERED;
    ad_view region = ad_access_region(access, view);
    for (int d = 0; d < region.spec.rank; d++)
        region.spec.extents[d] = region.spec.strides[d] ? region.spec.extents[d] : 1;
    return access->scattered || ad_view_overlaps_itself(&region) ? AD_STRATEGY_ATOMIC
                                                                 : AD_STRATEGY_SPREAD;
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
            memcmp(own->slopes, leader->index[v].slopes, sizeof own->slopes) != 0)
            return false;
        if (d == AD_NO_DIMENSION ? gap != 0 : seen >> d & 1 || gap % own->slopes[d] != 0)
            return false;
        if (d != AD_NO_DIMENSION) {
            shift[d] = gap / own->slopes[d];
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
static void list_outputs(schedule *s)
{
    for (size_t i = 0; i < s->body->function.code.count; i++) {
        const ad_instr *store = &s->body->function.code.items[i];
        ad_output output = {store, ad_body_port_of(s->body, store), .reach = s->body->box};
        if (store->kind != AD_STORE)
            continue;
        if (ad_body_port_is_access(output.terminal))
            output.reach = access_of(s, &output)->domain;
        if (!ad_box_size(&output.reach))
            continue;
        size_t at = s->count++;
        if (output.terminal.kind == AD_PORT_ADD) {
            const ad_access *access = access_of(s, &output);
            output.manner = manner_of(access, &s->slots[access->slot]);
            for (; at && (!s->outputs[at - 1].manner ||
                          distance_from_centre(access_of(s, &s->outputs[at - 1])) >
                              distance_from_centre(access));
                 at--)
                s->outputs[at] = s->outputs[at - 1];
        }
        s->outputs[at] = output;
    }
}

static bool needs_shadow(const schedule *s, const ad_output *output)
{
    return output->manner == AD_STRATEGY_ATOMIC &&
           s->slots[access_of(s, output)->slot].spec.type != AD_FLOAT64;
}

static ad_view_spec dense_shadow_of(const ad_view *view)
{
    ad_view_spec shape = view->spec;
    shape.type = AD_FLOAT64;
    shape.adjoint = shape.stable = false;
    if (!ad_view_overlaps_itself(view))
        ad_spec_pack(&shape);
    return shape;
}

static bool shares_shadow(const schedule *s, const ad_output *a, const ad_output *b)
{
    return needs_shadow(s, b) && access_of(s, a)->slot == access_of(s, b)->slot &&
           a->terminal.high == b->terminal.high;
}

/* Makes the shadow of this output and of all later ones that share it. */
static ad_status add_shadow(const schedule *s, ad_output *first, ad_launch_plan *recipe)
{
    const uint32_t slot = access_of(s, first)->slot;
    const ad_view *view = &s->slots[slot];
    const int64_t few = ad_view_size(view) / ELEMENTS_PER_SPARSE_TERM;
    int64_t terms = 0;
    for (ad_output *output = first; output < s->outputs + s->count; output++) {
        if (!shares_shadow(s, first, output))
            continue;
        output->shadow = (uint32_t)recipe->shadows.count;
        output->first_term = terms;
        terms = AD_MIN(terms + ad_box_size(&output->reach), few);
    }
    ad_shadow shadow = {.slot = slot, .sparse = recipe->space == AD_HOST && terms < few};
    shadow.shape = shadow.sparse ? (ad_view_spec){AD_SHAPE(terms, 2), .strides = {2, 1}}
                                 : dense_shadow_of(view);
    return ad_vector_push(&recipe->shadows, shadow) ? AD_OK : ad_fail_memory();
}

static ad_status add_shadows(const schedule *s, ad_launch_plan *recipe)
{
    for (ad_output *output = s->outputs; output < s->outputs + s->count; output++) {
        const ad_output *first = s->outputs;
        if (!needs_shadow(s, output))
            continue;
        while (!shares_shadow(s, output, first))
            first++;
        if (first == output)
            AD_TRY(add_shadow(s, output, recipe));
    }
    return AD_OK;
}

/* The body and its slots as the launches see them: with the shadows, which have no memory yet. */
typedef struct redirection {
    ad_body body; /* owns only its accesses */
    ad_view *slots;
    ad_buffer *buffers;
} redirection;

static void redirection_free(redirection *r)
{
    free(r->body.accesses.items);
    free(r->slots);
    free(r->buffers);
}

static ad_status redirect_to_shadows(schedule *s, ad_launch_plan *recipe, redirection *r)
{
    AD_TRY(add_shadows(s, recipe));
    const size_t shadows = recipe->shadows.count;
    if (!shadows)
        return AD_OK;
    const size_t count = recipe->slot_count;
    r->body = *s->body;
    ad_access *accesses = ad_array_new(r->body.accesses.count, sizeof *accesses);
    r->body.accesses.items = accesses;
    r->slots = ad_array_new(count + shadows, sizeof *r->slots);
    r->buffers = ad_array_new(shadows, sizeof *r->buffers);
    if (!accesses || !r->slots || !r->buffers)
        return ad_fail_memory();
    memcpy(accesses, s->body->accesses.items, r->body.accesses.count * sizeof *accesses);
    memcpy(r->slots, s->slots, count * sizeof *r->slots);
    for (size_t k = 0; k < shadows; k++)
        r->slots[count + k] = (ad_view){recipe->shadows.items[k].shape, &r->buffers[k], 0};
    for (ad_output *output = s->outputs; output < s->outputs + s->count; output++) {
        if (!needs_shadow(s, output))
            continue;
        if (recipe->shadows.items[output->shadow].sparse)
            output->manner = AD_STRATEGY_SPARSE;
        else
            accesses[output->terminal.which].slot = recipe->slot_count + output->shadow;
    }
    s->body = &r->body;
    s->slots = r->slots;
    return AD_OK;
}

static void form_groups(const schedule *s)
{
    for (uint32_t o = 0; o < s->count; o++) {
        ad_output *output = &s->outputs[o];
        output->leader = o;
        for (uint32_t l = 0; l < o && output->manner == AD_STRATEGY_GATHERED && output->leader == o;
             l++) {
            ad_output *leader = &s->outputs[l];
            int64_t shift[AD_MAX_RANK] = {0};
            if (leader->leader != l || leader->manner != AD_STRATEGY_GATHERED ||
                !find_shift(access_of(s, leader), access_of(s, output),
                            &s->slots[access_of(s, output)->slot], shift))
                continue;
            const ad_box owners = ad_box_shifted(&output->reach, shift);
            leader->reach = ad_box_hull(&leader->reach, &owners);
            output->leader = l;
            memcpy(output->shift, shift, sizeof shift);
        }
    }
}

/* Whether the view gains the output's terms only once the launches are done. */
static bool is_deferred(const ad_output *output)
{
    return output->manner == AD_STRATEGY_SPREAD || output->manner == AD_STRATEGY_SPARSE;
}

static bool is_blocked(const schedule *s, uint32_t o)
{
    const ad_output *output = &s->outputs[o];
    const ad_view region = region_of(s, output);
    for (uint32_t l = 0; l < o; l++) {
        const ad_output *other = &s->outputs[l];
        if (other->leader != l || other->pass != output->pass || is_deferred(other) ||
            (other->manner == AD_STRATEGY_ATOMIC && output->manner == AD_STRATEGY_ATOMIC))
            continue;
        const ad_view others = region_of(s, other);
        if (ad_views_overlap(&region, &others))
            return true;
    }
    return false;
}

/* Assignments come last, since a neighbour may load what they overwrite. Returns the last pass. */
static uint32_t assign_passes(const schedule *s)
{
    uint32_t last = 0;
    bool assigns = false, shifts = false;
    for (uint32_t o = 0; o < s->count; o++) {
        ad_output *output = &s->outputs[o];
        output->pass = s->outputs[output->leader].pass;
        while (output->leader == o && output->manner != AD_STRATEGY_OWN && !is_deferred(output) &&
               is_blocked(s, o))
            output->pass++;
        last = AD_MAX(last, output->pass);
        assigns |= output->terminal.kind == AD_PORT_ASSIGN;
    }
    for (size_t o = 0; o < s->count; o++)
        shifts |= s->outputs[o].pass == last && s->outputs[o].leader != o;
    last += assigns && shifts;
    for (size_t o = 0; o < s->count; o++)
        if (s->outputs[o].manner == AD_STRATEGY_OWN)
            s->outputs[o].pass = last;
    return last;
}

/* A fresh slot needs no zeroing if a group of the first pass covers it. */
static bool claim_fresh(const schedule *s, uint32_t slot)
{
    for (size_t o = 0; o < s->count; o++) {
        ad_output *output = &s->outputs[o];
        if (output->leader == o && output->pass == 0 && output->manner == AD_STRATEGY_GATHERED &&
            access_of(s, output)->slot == slot &&
            ad_box_size(&output->reach) == ad_view_size(&s->slots[slot])) {
            output->manner = AD_STRATEGY_FRESH;
            return true;
        }
    }
    return false;
}

static ad_status add_spread(const schedule *s, ad_output *output, ad_launch_plan *recipe)
{
    ad_spread spread = {
        *access_of(s, output), {.rank = AD_MAX_RANK, .space = recipe->space}, UINT32_MAX};
    const ad_view region = region_of(s, output);
    bool is_single = true;
    for (int d = 0; d < AD_MAX_RANK; d++) {
        spread.shape.extents[d] = region.spec.extents[d];
        is_single &= !region.spec.strides[d];
    }
    if (is_single)
        spread.result = recipe->results++;
    output->spread = (uint32_t)recipe->spreads.count;
    return ad_vector_push(&recipe->spreads, spread) ? AD_OK : ad_fail_memory();
}

/* A GPU pays little for conditions and much for launches. The CPU runs the interior
 * without conditions, and the border in slabs. */
static ad_status launch_pass(const ad_phase *pass, ad_launch_plan *recipe)
{
    ad_box box = {0}, interior;
    for (size_t o = 0; o < pass->count; o++)
        if (pass->outputs[o].pass == pass->number && pass->outputs[o].leader == o)
            box = ad_box_hull(&box, &pass->outputs[o].reach);
    if (!ad_box_size(&box))
        return AD_OK;
    AD_TRY(ad_phase_lower(pass, &box, recipe, &interior));
    const int64_t size = ad_box_size(&box), inner = ad_box_size(&interior);
    if (recipe->space != AD_HOST || size < WORTH_SPLITTING || inner == size || inner < size / 4)
        return AD_OK;
    ad_planned_launch_free(&recipe->launches.items[--recipe->launches.count]);
    /* It goes first, and brings into the cache what the slabs would wait for. */
    AD_TRY(ad_phase_lower(pass, &interior, recipe, &(ad_box){0}));
    for (int d = 0; d < AD_MAX_RANK; d++) {
        const ad_range sides[] = {{box.along[d].begin, interior.along[d].begin},
                                  {interior.along[d].end, box.along[d].end}};
        for (int side = 0; side < 2; side++) {
            box.along[d] = sides[side];
            if (ad_box_size(&box))
                AD_TRY(ad_phase_lower(pass, &box, recipe, &(ad_box){0}));
        }
        box.along[d] = interior.along[d];
    }
    return AD_OK;
}

ad_status ad_schedule_body(const ad_body *body, const ad_view *slots, size_t count,
                           const bool *fresh, ad_launch_plan *recipe)
{
    *recipe = (ad_launch_plan){.space = count ? slots[0].spec.space : AD_HOST,
                               .results = body->results,
                               .slot_count = (uint32_t)count};
    AD_SCOPED ad_output *outputs = ad_array_new(body->terminals.count, sizeof *outputs);
    if (!outputs)
        return ad_fail_memory();
    schedule s = {body, slots, outputs, 0};
    list_outputs(&s);
    __attribute__((cleanup(redirection_free))) redirection shadowed = {0};
    AD_TRY(redirect_to_shadows(&s, recipe, &shadowed));
    form_groups(&s);
    const uint32_t last = assign_passes(&s);
    for (uint32_t slot = 0; fresh && slot < count; slot++)
        if (fresh[slot] && !claim_fresh(&s, slot) && !ad_vector_push(&recipe->zeroed, slot))
            return ad_fail_memory();
    for (size_t o = 0; o < s.count; o++)
        if (outputs[o].manner == AD_STRATEGY_SPREAD)
            AD_TRY(add_spread(&s, &outputs[o], recipe));
    for (uint32_t number = 0; number <= last; number++)
        AD_TRY(launch_pass(&(ad_phase){s.body, s.slots, outputs, s.count, number}, recipe));
    return AD_OK;
}
