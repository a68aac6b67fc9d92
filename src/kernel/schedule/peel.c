/* Peeling of a parallel loop. A stencil's code tests each item for being at the border, though few
 * are. On the CPU it pays to launch the interior, where those tests fold away, and then the borders
 * in slabs:
 *
 *     [0, 100) x [0, 100)     =>     [1, 99) x [1, 99),  then two rows and two columns
 *
 * A GPU pays little for the tests and much for launches, so there the box stays whole. */
#include "kernel/bind/bind_loop.h"
#include "kernel/schedule/steps.h"

/* Below this many items, launches for the border cost more than its conditions. */
enum {
    WORTH_SPLITTING = 2048
};

/* Binding the whole box is what finds the interior. That launch is discarded if the box is split,
 * which is not done for an interior of less than a quarter of the items. */
ad_status ad_phase_add_launches(const ad_phase *phase, ad_launch_plan *plan)
{
    ad_box box = {0}, interior;
    for (size_t o = 0; o < phase->count; o++)
        if (phase->outputs[o].phase == phase->number && phase->outputs[o].leader == o)
            box = ad_box_hull(&box, &phase->outputs[o].domain);
    if (!ad_box_size(&box))
        return AD_OK;
    AD_TRY(ad_bind_phase(phase, &box, plan, &interior));
    const int64_t size = ad_box_size(&box), inner = ad_box_size(&interior);
    if (plan->space != AD_HOST || size < WORTH_SPLITTING || inner == size || inner < size / 4)
        return AD_OK;
    ad_planned_launch_free(&plan->launches.items[--plan->launches.count]);
    /* The interior goes first, and brings into the CPU's cache the memory that the slabs need. */
    AD_TRY(ad_bind_phase(phase, &interior, plan, &(ad_box){0}));
    for (int d = 0; d < AD_MAX_RANK; d++) {
        const ad_range sides[] = {{box.along[d].begin, interior.along[d].begin},
                                  {interior.along[d].end, box.along[d].end}};
        for (int side = 0; side < 2; side++) {
            box.along[d] = sides[side];
            if (ad_box_size(&box))
                AD_TRY(ad_bind_phase(phase, &box, plan, &(ad_box){0}));
        }
        box.along[d] = interior.along[d];
    }
    return AD_OK;
}
