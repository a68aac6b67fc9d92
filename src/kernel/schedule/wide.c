/* *Wide temporaries*. A parallel loop's atomic or repeated additions straight to a float32 or
 * integer view would round or wrap at each term. So they go to a zeroed temporary of doubles, which
 * is added to the view once:
 *
 *     y[k[i]] += t       =>       wide[k[i]] += t;    and after the launches, y += wide
 *
 * A dense temporary has the view's shape, and costs a pass over all of it. On the host, a few terms
 * for a large view are instead listed as pairs of an offset and a value, and summed by
 * run/sparse.c. */
#include "kernel/schedule/steps.h"
#include "view/layout.h"

#include <string.h>

/* Listing a term and summing it in a hash table costs about as much as clearing and adding this
 * many elements of a dense temporary. */
enum {
    ELEMENTS_PER_SPARSE_TERM = 8
};

static bool needs_wide(const ad_schedule *s, const ad_output *output)
{
    return (output->strategy == AD_STRATEGY_ATOMIC || output->strategy == AD_STRATEGY_OWN) &&
           s->slots[ad_output_access(s, output)->slot].spec.type != AD_FLOAT64;
}

/* Returns the shape of a dense temporary. If elements of the view share memory, it keeps the view's
 * strides, so that they share it there too. */
static ad_view_spec dense_shape_for(const ad_view *view)
{
    ad_view_spec shape = view->spec;
    shape.type = AD_FLOAT64;
    shape.adjoint = shape.stable = false;
    if (!ad_view_overlaps_itself(view))
        ad_spec_pack(&shape);
    return shape;
}

/* Whether output b uses the same temporary as a. The upper and lower bits of integers have one
 * each. */
static bool shares_wide(const ad_schedule *s, const ad_output *a, const ad_output *b)
{
    return needs_wide(s, b) && ad_output_access(s, a)->slot == ad_output_access(s, b)->slot &&
           a->port.high == b->port.high;
}

/* Adds the temporary of this output and of all later ones that share it, and chooses between dense
 * and sparse. */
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
        /* The list has no room for the turns of an inner loop. */
        terms = output->in_region ? few : AD_MIN(terms + ad_box_size(&output->domain), few);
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

void ad_redirection_free(ad_redirection *r)
{
    free(r->body.accesses.items);
    free(r->slots);
    free(r->buffers);
}

ad_status ad_schedule_widen(ad_schedule *s, ad_launch_plan *plan, ad_redirection *r)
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
        r->slots[count + k] =
            (ad_view){.spec = plan->wides.items[k].shape, .buffer = &r->buffers[k]};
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
