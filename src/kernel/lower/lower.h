#ifndef AD_KERNEL_LOWER_LOWER_H
#define AD_KERNEL_LOWER_LOWER_H

#include "kernel/schedule/phase.h"

ad_status ad_phase_lower(const ad_phase *phase, const ad_box *box, ad_launch_plan *plan,
                         ad_box *interior);

#endif
