/* A few loads from a large sealed view, at indices from data. Checking all of the view would cost
 * far more than they do, so a launch lists their elements, and only those are checked. */
#ifndef AD_KERNEL_RUN_INDIRECT_LOADS_H
#define AD_KERNEL_RUN_INDIRECT_LOADS_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

/* Where that pays, tells the ledger of the scattered loads from view v, which has some,
 * and sets *listed. */
ad_status ad_track_indirect_loads(const ad_cached_loop *loop, const ad_trace *trace, uint32_t v,
                                  bool *listed);

#endif
