/* The steps of scheduling a parallel loop, in the order in which schedule.c calls them, and the
 * state that they share. Outputs and phases are defined in phase.h, and leaders and their groups in
 * groups.c. */
#ifndef AD_KERNEL_SCHEDULE_STEPS_H
#define AD_KERNEL_SCHEDULE_STEPS_H

#include "kernel/schedule/phase.h"

/* A body that is being scheduled. */
typedef struct ad_schedule {
    const ad_body *body;
    const ad_view *slots;
    ad_output *outputs; /* one for each store that some item makes */
    size_t count;
} ad_schedule;

/* Returns the access of an output that stores to a view. */
static inline const ad_access *ad_output_access(const ad_schedule *s, const ad_output *output)
{
    return &s->body->accesses.items[output->port.which];
}

/* Returns an access to all the elements that a leader and its group write. */
static inline ad_access ad_group_access(const ad_schedule *s, const ad_output *leader)
{
    ad_access access = *ad_output_access(s, leader);
    if (!leader->in_region)
        access.domain = leader->domain;
    return access;
}

/* Returns a borrowed view of those elements. */
static inline ad_view ad_output_region(const ad_schedule *s, const ad_output *leader)
{
    const ad_access access = ad_group_access(s, leader);
    return ad_access_region(&access, &s->slots[access.slot]);
}

/* Lists the outputs and chooses their strategies. The array has room for one for each port. */
void ad_schedule_list_outputs(ad_schedule *s);

/* Removes the outputs that are interchanged, and adds their stages to the plan. It clears `fresh`
 * for the slots that those write. */
ad_status ad_schedule_interchange(ad_schedule *s, bool *fresh, ad_launch_plan *plan);

/* Makes atomic the additions to a view that already has atomic ones inside a region. */
void ad_schedule_join_atomic_additions(const ad_schedule *s);

/* Storage for a body and slots that include the wide temporaries, which have no memory yet. */
typedef struct ad_redirection {
    ad_body body; /* owns only its accesses */
    ad_view *slots;
    ad_buffer *buffers;
} ad_redirection;

/* Frees that storage. All-zero bytes can be freed. */
void ad_redirection_free(ad_redirection *r);

/* Adds wide temporaries to the plan where they are needed, and points the schedule at a body and
 * slots, stored in *r, that add to those in place of the views. */
ad_status ad_schedule_widen(ad_schedule *s, ad_launch_plan *plan, ad_redirection *r);

/* Sets each output's leader and shift. */
ad_status ad_schedule_form_groups(const ad_schedule *s);

/* Sets each output's phase, and gives the number of phases. */
ad_status ad_schedule_assign_phases(const ad_schedule *s, uint32_t *count);

/* Appends the launches of one phase to the plan: none, one, or an interior and its borders. */
ad_status ad_phase_add_launches(const ad_phase *phase, ad_launch_plan *plan);

#endif
