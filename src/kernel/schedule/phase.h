/* The stores of a body that one launch can make without a race.
 *
 * Additions at neighbouring elements are turned into a gather: one item owns each
 * element, and runs the body again as each of the neighbours that add to it. */
#ifndef AD_KERNEL_SCHEDULE_PHASE_H
#define AD_KERNEL_SCHEDULE_PHASE_H

#include "kernel/schedule/launch_plan.h"

typedef enum ad_store_strategy {
    AD_STRATEGY_DIRECT,       /* made by the item itself: an assignment, a term or a fault */
    AD_STRATEGY_GATHER,       /* the owner adds the sum of its group */
    AD_STRATEGY_GATHER_FRESH, /* likewise, but it assigns the sum */
    AD_STRATEGY_PARTIAL_SUMS,
    AD_STRATEGY_ATOMIC,
    AD_STRATEGY_SPARSE /* listed in a sparse shadow */
} ad_store_strategy;

/* One store of the body. */
typedef struct ad_output {
    const ad_instr *store;
    ad_body_port port;
    ad_store_strategy strategy;
    uint32_t phase;
    uint32_t leader;            /* the output whose access places the group's owners */
    uint32_t partial;           /* its number, in that manner */
    uint32_t wide;              /* its number, if the output has one */
    int64_t first_term;         /* where the output's part of a sparse shadow begins */
    int64_t shift[AD_MAX_RANK]; /* from the item that adds to the one that owns */
    ad_box domain;              /* the items that store; of a leader, for all its group */
} ad_output;

typedef struct ad_phase {
    const ad_body *body;
    const ad_view *slots;
    const ad_output *outputs;
    size_t count;
    uint32_t number;
} ad_phase;

#endif
