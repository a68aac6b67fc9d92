/* Keeps a parallel loop cheap if it makes a few indirect loads from a large view. They could touch
 * any element, so the recording would compare the whole view with its fingerprints
 * (view/state/external_writes.h), at far more than the cost of the loop. Instead, a second loop
 * lists the offsets, and only those elements are compared:
 *
 *     y[i] = x[k[i]]       is preceded by       list[i] = offset of x[k[i]]
 */
#ifndef AD_KERNEL_RUN_INDIRECT_LOADS_H
#define AD_KERNEL_RUN_INDIRECT_LOADS_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

/* Reports to the recording the elements that the loop loads indirectly from slot v, if that is
 * cheaper than reporting the whole view. *listed tells whether it did. The loop must have such
 * loads. */
ad_status ad_track_indirect_loads(const ad_cached_loop *loop, const ad_trace *trace, uint32_t v,
                                  bool *listed);

#endif
