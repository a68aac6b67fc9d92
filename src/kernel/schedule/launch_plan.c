/* Frees launch plans. schedule.c makes them, and run/run.c runs them. */
#include "kernel/schedule/launch_plan.h"

void ad_planned_launch_free(ad_planned_launch *launch)
{
    ad_plan_release(&launch->compiled);
    free(launch->places.items);
    free(launch->numbers.items);
    free(launch->results.items);
    ad_ir_free(&launch->code);
}

void ad_launch_plan_free(ad_launch_plan *plan)
{
    for (size_t l = 0; l < plan->launches.count; l++)
        ad_planned_launch_free(&plan->launches.items[l]);
    for (size_t s = 0; s < plan->stages.count; s++) {
        ad_launch_plan_free(&plan->stages.items[s].plans[0]);
        ad_launch_plan_free(&plan->stages.items[s].plans[1]);
        free(plan->stages.items[s].plans);
    }
    free(plan->stages.items);
    free(plan->launches.items);
    free(plan->partials.items);
    free(plan->wides.items);
    free(plan->zeroed.items);
}
