#ifndef AD_KERNEL_LOWER_COMPILE_H
#define AD_KERNEL_LOWER_COMPILE_H

#include "kernel/schedule/launch_plan.h"

uint32_t ad_launch_port(ad_planned_launch *launch, ad_builder *builder, ad_planned_place place,
                        ad_type type);

void ad_launch_mark_rewritten(const ad_planned_launch *launch, ad_ir *ir, const ad_view *slots,
                              size_t partials);

ad_status ad_launch_finish(ad_ir *ir, ad_space space, ad_planned_launch *launch);

#endif
