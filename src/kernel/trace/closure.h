/* Checks of a parallel loop's body that its author expects to be called once for each item, as a
 * Kokkos closure is. We call it only once, so we must refuse any body for which that makes a
 * difference. */
#ifndef AD_KERNEL_TRACE_CLOSURE_H
#define AD_KERNEL_TRACE_CLOSURE_H

#include "kernel/loop.h"
#include "kernel/trace/trace.h"

/* Traces the body again, and refuses it if it keeps state between calls, or if an item would depend
 * on what earlier items left in the accumulators of its reductions. `first` is an earlier trace, or
 * NULL. */
ad_status ad_closure_check(const ad_loop *loop, const ad_trace *first);

#endif
