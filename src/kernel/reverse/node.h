/* The tape node of a parallel loop (kernel/loop.h). Its operands are the active scalars that the
 * body uses, and its outputs are the loop's reductions. It holds the views, and saves the values
 * that its reverse will read. */
#ifndef AD_KERNEL_REVERSE_NODE_H
#define AD_KERNEL_REVERSE_NODE_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

typedef struct ad_loop_node ad_loop_node;

/* Makes the node, before the loop runs. *result is NULL if there is nothing to record. Otherwise it
 * must be recorded or freed, also after a failure. */
ad_status ad_loop_node_new(ad_cached_loop *loop, const ad_trace *trace, int threads,
                           ad_loop_node **result);

/* Frees a node that the tape does not own. NULL is ignored. */
void ad_loop_node_free(void *data);

/* After the loop has run, gives the node to the tape, also on failure, and makes the results its
 * outputs. `at_branch_point` tells whether any item was at one; see steep.h. */
ad_status ad_loop_node_record(ad_loop_node *node, const ad_trace *trace, bool at_branch_point,
                              ad_real *results);

#endif
