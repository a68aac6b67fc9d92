/* Puts the stores of a parallel loop that could race with each other into different phases
 * (phase.h), which run one after another. These two additions are not neighbours, so they form two
 * groups (groups.c), and their regions overlap:
 *
 *     y[i] += a;    y[2 * i] += b       =>       phase 0:  y[i] += a
 *                                                phase 1:  y[2 * i] += b
 *
 * Each group takes the first phase in which it overlaps no earlier group. Atomic additions may
 * overlap each other, and so may those that an item makes to elements of its own. */
#include "kernel/analyse/races.h"
#include "kernel/cache.h"
#include "kernel/lone_boxes.h"
#include "kernel/schedule/steps.h"

/* Whether the view gains the output's terms only once the launches are done. */
static bool is_deferred(const ad_output *output)
{
    return output->strategy == AD_STRATEGY_PARTIAL_SUMS || output->strategy == AD_STRATEGY_SPARSE ||
           output->strategy == AD_STRATEGY_ARRAY;
}

/* Whether two outputs may be made in one launch even if they overlap. */
static bool may_overlap(const ad_schedule *s, const ad_output *a, const ad_output *b)
{
    if (a->strategy != b->strategy || a->strategy != AD_STRATEGY_OWN)
        return a->strategy == AD_STRATEGY_ATOMIC && b->strategy == AD_STRATEGY_ATOMIC;
    const ad_access *access = ad_output_access(s, a);
    return ad_accesses_stay_with_item(s->body, access, ad_output_access(s, b),
                                      &s->slots[access->slot]);
}

/* Whether leader o overlaps an earlier group in the phase that it has now. */
static bool is_blocked(const ad_schedule *s, const ad_slot_box *boxes, uint32_t o)
{
    const ad_output *output = &s->outputs[o];
    const ad_view region = ad_output_region(s, output);
    const uint32_t slot = ad_output_access(s, output)->slot;
    const bool has_aliases = ad_view_overlaps_itself(&s->slots[slot]);
    for (uint32_t l = 0; l < o; l++) {
        const ad_output *other = &s->outputs[l];
        if (other->leader != l || other->phase != output->phase || is_deferred(other) ||
            may_overlap(s, other, output))
            continue;
        const uint32_t others_slot = ad_output_access(s, other)->slot;
        if (others_slot == slot && !has_aliases
                ? ad_boxes_are_apart(&boxes[o].elements, &boxes[l].elements)
                : !ad_buffers_may_share(s->slots[slot].buffer, s->slots[others_slot].buffer))
            continue;
        const ad_view others = ad_output_region(s, other);
        if (ad_views_overlap(&region, &others))
            return true;
    }
    return false;
}

/* Whether output o leads a group of additions that the launches make themselves. */
static bool needs_phase(const ad_schedule *s, uint32_t o)
{
    const ad_output *output = &s->outputs[o];
    return output->leader == o && output->strategy != AD_STRATEGY_DIRECT && !is_deferred(output);
}

/* Finds the elements that each such group writes. */
static ad_status find_boxes(const ad_schedule *s, ad_slot_box *boxes)
{
    for (uint32_t o = 0; o < s->count; o++) {
        if (!needs_phase(s, o))
            continue;
        const ad_access access = ad_group_access(s, &s->outputs[o]);
        boxes[o] = ad_slot_box_of(&access, s->slots);
    }
    return ad_find_lone_boxes(boxes, s->count, s->slots);
}

/* Direct stores go into the last phase, since every phase runs the body again and may load what
 * they overwrite. If items of that phase also run the body as their neighbours, assignments need a
 * phase of their own after it. */
ad_status ad_schedule_assign_phases(const ad_schedule *s, uint32_t *count)
{
    AD_SCOPED ad_slot_box *boxes = ad_array_new(s->count, sizeof *boxes);
    if (!boxes)
        return ad_fail_memory();
    AD_TRY(find_boxes(s, boxes));
    uint32_t last = 0;
    bool assigns = false, shifts = false;
    for (uint32_t o = 0; o < s->count; o++) {
        ad_output *output = &s->outputs[o];
        output->phase = s->outputs[output->leader].phase;
        while (needs_phase(s, o) && !boxes[o].is_alone && is_blocked(s, boxes, o))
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
    *count = last + 1;
    return AD_OK;
}
