#ifndef AD_KERNEL_RUN_DUPLICATE_CHECK_H
#define AD_KERNEL_RUN_DUPLICATE_CHECK_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

ad_status ad_duplicate_check_plan(ad_cached_loop *loop, const ad_trace *trace, uint32_t v);

ad_status ad_duplicate_check_run(const ad_launch_plan *duplicate_check, const ad_trace *trace,
                                 size_t v, int threads);

#endif
