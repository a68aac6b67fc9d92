/* A loop on the tape. */
#ifndef AD_KERNEL_REVERSE_NODE_H
#define AD_KERNEL_REVERSE_NODE_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

typedef struct ad_loop_node ad_loop_node;

/* Comes before the loop runs. *result is NULL if there is nothing to record. */
ad_status ad_loop_node_new(ad_cached_loop *loop, const ad_trace *trace, int threads,
                           ad_loop_node **result);

/* NULL is ignored. */
void ad_loop_node_free(void *data);

/* Gives the node to the tape, also on failure, and makes the sums active. `at_root` tells
 * whether the loop counted any item at a branch point. */
ad_status ad_loop_node_record(ad_loop_node *node, const ad_trace *trace, bool at_branch_point,
                              ad_real *results);

#endif
