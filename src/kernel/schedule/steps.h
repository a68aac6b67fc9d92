#ifndef AD_KERNEL_SCHEDULE_STEPS_H
#define AD_KERNEL_SCHEDULE_STEPS_H

#include "kernel/schedule/phase.h"

typedef struct ad_schedule {
    const ad_body *body;
    const ad_view *slots;
    ad_output *outputs;
    size_t count;
} ad_schedule;

static inline const ad_access *ad_output_access(const ad_schedule *s, const ad_output *output)
{
    return &s->body->accesses.items[output->port.which];
}

static inline ad_view ad_output_region(const ad_schedule *s, const ad_output *leader)
{
    ad_access access = *ad_output_access(s, leader);
    access.domain = leader->domain;
    return ad_access_region(&access, &s->slots[access.slot]);
}

void ad_schedule_list_outputs(ad_schedule *s);

/* The body and its slots as the launches see them: with the shadows, which have no memory yet. */
typedef struct ad_redirection {
    ad_body body; /* owns only its accesses */
    ad_view *slots;
    ad_buffer *buffers;
} ad_redirection;

void ad_redirection_free(ad_redirection *r);

ad_status ad_schedule_widen(ad_schedule *s, ad_launch_plan *plan, ad_redirection *r);

void ad_schedule_form_groups(const ad_schedule *s);

uint32_t ad_schedule_assign_phases(const ad_schedule *s);

ad_status ad_phase_add_launches(const ad_phase *phase, ad_launch_plan *plan);

#endif
