#ifndef AD_KERNEL_PREPARE_H
#define AD_KERNEL_PREPARE_H

#include "kernel/cache.h"
#include "kernel/loop.h"
#include "kernel/trace/trace.h"

typedef struct ad_loop_request {
    const ad_loop *loop;
    ad_trace trace;
    ad_box box;
    bool recorded;
    bool needs_derivatives; /* it is recorded, now or when its checkpointed step is repeated */
} ad_loop_request;

ad_status ad_loop_prepare(ad_cached_loop *loop, const void *context);

#endif
