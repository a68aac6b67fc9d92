/* Scheduling: turns the body of a parallel loop (kernel/loop.h) into a launch plan in which no two
 * items write one element at once.
 *
 * Assignments need no care, since analysis has refused those that race. But any number of items may
 * add to an element, and the reverse of every load is such an addition. The steps are:
 *
 *     strategy.c    chooses how each addition is made
 *     stages.c      interchanges the inner loops in which many items add to the same elements
 *     wide.c        sends atomic additions to narrow types through a temporary of doubles
 *     groups.c      joins additions at neighbouring elements into one gather
 *     phases.c      puts groups that overlap into different phases
 *     peel.c        cuts each phase's box into launches, and has them bound
 *
 * This file calls them, and plans the zeroing of fresh slots and the temporaries of partial
 * sums. */
#include "kernel/analyse/races.h"
#include "kernel/run/footprint.h"
#include "kernel/schedule/steps.h"

/* Whether an inner loop is sure to add once to each element of a slot, and nothing else does in the
 * first phase. */
static bool adds_once_to_all(const ad_schedule *s, const ad_output *output)
{
    const ad_access *access = ad_output_access(s, output);
    const ad_view *view = &s->slots[access->slot];
    for (const ad_output *other = s->outputs; other < s->outputs + s->count; other++)
        if (other != output && other->phase == 0 && other->strategy == AD_STRATEGY_OWN &&
            ad_output_access(s, other)->slot == access->slot)
            return false;
    return !output->in_if && !output->store->args[AD_SKIP] && ad_access_fills_region(access) &&
           ad_box_size(&access->domain) == ad_view_size(view) &&
           ad_access_is_exclusive(access, view);
}

/* Looks for a group of the first phase that covers all of a fresh slot. That group can assign its
 * sums, and the slot then needs no zeroing. Returns whether there is one. */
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
        if (output->phase == 0 && output->strategy == AD_STRATEGY_OWN &&
            ad_output_access(s, output)->slot == slot && adds_once_to_all(s, output)) {
            output->strategy = AD_STRATEGY_OWN_FRESH;
            return true;
        }
    }
    return false;
}

/* Adds to the plan a reduction for each element of the box that holds those of the output. */
static ad_status add_array_sums(const ad_schedule *s, ad_output *output, ad_launch_plan *plan)
{
    ad_partial_sums partial = {.access = *ad_output_access(s, output), .result = plan->results};
    const ad_view_spec *spec = &s->slots[partial.access.slot].spec;
    const ad_box elements = ad_footprint_box(&partial.access, spec);
    partial.shape = (ad_view_spec){.rank = spec->rank, .space = plan->space};
    for (int64_t v = spec->rank, stride = 1; v-- > 0; stride *= partial.shape.extents[v]) {
        partial.shape.extents[v] = elements.along[v].end - elements.along[v].begin;
        partial.shape.strides[v] = stride;
    }
    plan->results += (uint32_t)ad_box_size(&elements);
    output->partial = (uint32_t)plan->partials.count;
    return ad_vector_push(&plan->partials, partial) ? AD_OK : ad_fail_memory();
}

/* Adds the output's temporary to the plan, or a reduction if all items add to one element. */
static ad_status add_partial_sums(const ad_schedule *s, ad_output *output, ad_launch_plan *plan)
{
    ad_partial_sums partial = {.access = *ad_output_access(s, output),
                               .shape = {.rank = AD_MAX_RANK, .space = plan->space},
                               .result = AD_NO_RESULT};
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

ad_status ad_schedule_body(const ad_body *body, const ad_view *slots, size_t count,
                           const bool *fresh, ad_launch_plan *plan)
{
    *plan = (ad_launch_plan){.space = count ? slots[0].spec.space : AD_HOST,
                             .results = body->results,
                             .slot_count = (uint32_t)count};
    AD_SCOPED ad_output *outputs = ad_array_new(body->ports.count, sizeof *outputs);
    AD_SCOPED bool *is_fresh = ad_array_new(count, sizeof *is_fresh);
    if (!outputs || !is_fresh)
        return ad_fail_memory();
    for (size_t slot = 0; fresh && slot < count; slot++)
        is_fresh[slot] = fresh[slot];
    ad_schedule s = {.body = body, .slots = slots, .outputs = outputs};
    ad_schedule_list_outputs(&s);
    AD_TRY(ad_schedule_interchange(&s, is_fresh, plan));
    ad_schedule_join_atomic_additions(&s);
    __attribute__((cleanup(ad_redirection_free))) ad_redirection redirection = {0};
    AD_TRY(ad_schedule_widen(&s, plan, &redirection));
    AD_TRY(ad_schedule_form_groups(&s));
    uint32_t phases = 0;
    AD_TRY(ad_schedule_assign_phases(&s, &phases));
    for (uint32_t slot = 0; slot < count; slot++)
        if (is_fresh[slot] && !claim_fresh(&s, slot) && !ad_vector_push(&plan->zeroed, slot))
            return ad_fail_memory();
    for (size_t o = 0; o < s.count; o++)
        if (outputs[o].strategy == AD_STRATEGY_PARTIAL_SUMS)
            AD_TRY(add_partial_sums(&s, &outputs[o], plan));
        else if (outputs[o].strategy == AD_STRATEGY_ARRAY)
            AD_TRY(add_array_sums(&s, &outputs[o], plan));
    for (uint32_t number = 0; number < phases; number++)
        AD_TRY(ad_phase_add_launches(&(ad_phase){.body = s.body,
                                                 .slots = s.slots,
                                                 .outputs = outputs,
                                                 .count = s.count,
                                                 .number = number},
                                     plan));
    return AD_OK;
}
