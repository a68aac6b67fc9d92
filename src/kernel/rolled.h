/* A parallel loop whose C loops have been rolled up (analyse/analyse.h) must do all that it would
 * have done unrolled. But less is known of its accesses: x[order[k]], for a C array `order`, is one
 * access at a computed index where it was many affine ones. If that costs anything but time, the
 * loop stays unrolled. */
#ifndef AD_KERNEL_ROLLED_H
#define AD_KERNEL_ROLLED_H

#include "kernel/body.h"
#include "kernel/trace/trace.h"

/* Finds out whether the rolled body is sure to be accepted wherever the unrolled one is, and has a
 * fixed order for all sums that had one, in its reverse too if that is wanted. It may also fail
 * with a refusal, which says nothing of the unrolled body. */
ad_status ad_rolled_body_serves(const ad_body *body, const ad_trace *trace, bool with_reverse,
                                bool *serves);

#endif
