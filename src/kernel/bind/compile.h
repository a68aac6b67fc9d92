/* The last steps for the code of one launch of a parallel loop (kernel/schedule/launch_plan.h),
 * which binding and fusion share: naming its ports, and getting compiled code for it. */
#ifndef AD_KERNEL_BIND_COMPILE_H
#define AD_KERNEL_BIND_COMPILE_H

#include "kernel/schedule/launch_plan.h"

/* Returns the port of this type at a place. If the launch lacks it, it is added to both the launch
 * and the builder's code. */
uint32_t ad_launch_port(ad_planned_launch *launch, ad_builder *builder, ad_planned_place place,
                        ad_type type);

/* Marks as `rewritten` the ports of each buffer that the code stores to, so that no executor
 * repeats a load from it. `partials` is the number of the plan's partial sums. */
void ad_launch_mark_rewritten(const ad_planned_launch *launch, ad_ir *ir, const ad_view *slots,
                              size_t partials);

/* Completes a launch whose places and numbers are those of the code: drops the unused ones, and
 * finds or prepares the compiled code. Short straight-line code is moved from *ir into the launch.
 */
ad_status ad_launch_finish(ad_ir *ir, ad_space space, ad_planned_launch *launch);

#endif
