/* Finds races between a parallel loop's indirect assignments, whose indices depend on the data and
 * so cannot be checked by analysis. Before such a loop runs, a second loop with the same indices
 * counts the assignments to each element, and any count above 1 is an error:
 *
 *     y[k[i]] = f(i)       is preceded by       counts[k[i]] += 1;    then max(counts) must be <= 1
 */
#ifndef AD_KERNEL_RUN_DUPLICATE_CHECK_H
#define AD_KERNEL_RUN_DUPLICATE_CHECK_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

/* Makes loop->uses[v].duplicate_check, the plan that counts the indirect assignments to slot v. */
ad_status ad_duplicate_check_plan(ad_cached_loop *loop, const ad_trace *trace, uint32_t v);

/* Runs that plan with the trace's views and numbers, and refuses the loop if it finds a
 * duplicate. */
ad_status ad_duplicate_check_run(const ad_launch_plan *duplicate_check, const ad_trace *trace,
                                 size_t v, int threads);

#endif
