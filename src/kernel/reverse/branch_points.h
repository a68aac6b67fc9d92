#ifndef AD_KERNEL_REVERSE_BRANCH_POINTS_H
#define AD_KERNEL_REVERSE_BRANCH_POINTS_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

ad_status ad_loop_find_branch_points(ad_cached_loop *loop, const ad_trace *trace,
                                     ad_body *counting);

#endif
