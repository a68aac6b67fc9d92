/* The work that is done once for each distinct parallel loop (loop.h), when the cache lacks it:
 * checks, analysis and scheduling. */
#ifndef AD_KERNEL_PREPARE_H
#define AD_KERNEL_PREPARE_H

#include "kernel/cache.h"
#include "kernel/loop.h"
#include "kernel/trace/trace.h"

/* One call of a loop, after its body has been traced. */
typedef struct ad_loop_request {
    const ad_loop *loop;
    ad_trace trace;
    ad_box box;
    bool recorded;          /* a recording is open */
    bool needs_derivatives; /* it is recorded, or will be when its checkpointed step is repeated */
} ad_loop_request;

/* Fills in a new entry of the cache, or refuses the loop. This is an ad_loop_writer, whose context
 * is an ad_loop_request. */
ad_status ad_loop_prepare(ad_cached_loop *loop, const void *context);

#endif
