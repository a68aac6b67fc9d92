/* What scheduling decides and binding carries out: a strategy for each store of a parallel loop's
 * body (kernel/loop.h), and the *phases*, which are the sets of stores that one launch can make
 * without a race. Slots, fresh slots and wide temporaries are defined in launch_plan.h. */
#ifndef AD_KERNEL_SCHEDULE_PHASE_H
#define AD_KERNEL_SCHEDULE_PHASE_H

#include "kernel/schedule/launch_plan.h"

/* How a store is made. All but the first are for additions, which several items may make to one
 * element. */
typedef enum ad_store_strategy {
    AD_STRATEGY_DIRECT,       /* by the item itself: an assignment, a term or a fault */
    AD_STRATEGY_GATHER,       /* the element's owner adds the sum of a group; see groups.c */
    AD_STRATEGY_GATHER_FRESH, /* the same, but it assigns the sum to a fresh slot */
    AD_STRATEGY_PARTIAL_SUMS, /* through an ad_partial_sums */
    AD_STRATEGY_ATOMIC,       /* by an atomic addition, perhaps to a wide temporary */
    AD_STRATEGY_SPARSE,       /* as an entry in a sparse wide temporary */
    /* The rest are for additions inside regions. */
    AD_STRATEGY_OWN,       /* by a load and a store, since no other item has the element */
    AD_STRATEGY_OWN_FRESH, /* the same, but it is the one assignment to a fresh slot */
    AD_STRATEGY_ARRAY      /* to a local array, which is summed over the items as terms are */
} ad_store_strategy;

/* One store of the body, and how it is scheduled. */
typedef struct ad_output {
    const ad_instr *store;
    ad_body_port port;
    ad_store_strategy strategy;
    bool in_region;             /* as in ad_access */
    bool in_if;                 /* an if of the code surrounds it */
    uint32_t phase;             /* the number of its phase */
    uint32_t leader;            /* the first output of its group, which may be itself */
    uint32_t partial;           /* the number of its ad_partial_sums, if it has one */
    uint32_t wide;              /* the number of its wide temporary, if it has one */
    int64_t first_term;         /* where its entries begin, if that is sparse */
    int64_t shift[AD_MAX_RANK]; /* from the item that adds to the item that owns the element */
    ad_box domain; /* the items that store; for a leader, the owners of all its group */
    /* How far an addition is from the middle of a stencil. Any other output has INT64_MAX. */
    int64_t distance;
} ad_output;

/* One phase: those of the `count` outputs whose phase is `number`. */
typedef struct ad_phase {
    const ad_body *body;
    const ad_view *slots;
    const ad_output *outputs;
    size_t count;
    uint32_t number;
} ad_phase;

#endif
