/* Finds out whether a parallel loop makes its views *steep*, by storing a value that was computed
 * at a *branch point*, where a function such as sqrt has an infinite derivative. steep.h says why
 * that matters. The answer may depend on the data, so this pass adds a reduction that counts the
 * items which store such a value:
 *
 *     y[i] = 2 * sqrt(x[i])       =>       y[i] = 2 * sqrt(x[i]);    count += x[i] == 0 */
#ifndef AD_KERNEL_REVERSE_BRANCH_POINTS_H
#define AD_KERNEL_REVERSE_BRANCH_POINTS_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

/* Marks the loads of steep views in the loop's body, and notes which views the loop may make steep.
 * If that depends on the data, it sets loop->counts_branch_points, and *counting becomes the body
 * with the count as one more result. *counting must start as zeros, and be freed in any case. */
ad_status ad_loop_find_branch_points(ad_cached_loop *loop, const ad_trace *trace,
                                     ad_body *counting);

#endif
