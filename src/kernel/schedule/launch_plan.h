/* A *launch plan* is the body of a parallel loop (kernel/loop.h) made ready to run: a list of
 * launches of compiled code, and the temporaries that they need. It lacks only the addresses of the
 * views and the values of the numbers, so it can be cached and run many times.
 *
 * A plan names memory by *slot*. The first slots are the body's views, and the wide temporaries
 * (ad_wide_temporary, below) follow them. Partial sums, numbers and results count down from the top
 * of the range. */
#ifndef AD_KERNEL_SCHEDULE_LAUNCH_PLAN_H
#define AD_KERNEL_SCHEDULE_LAUNCH_PLAN_H

#include "backend/plans.h"
#include "kernel/body.h"

enum {
    /* Only launches of up to this many instructions are fused. Fusion saves memory traffic, which
     * matters for short code, and each candidate keeps a copy of its IR. */
    AD_FUSIBLE_LENGTH = 256
};

/* The slots of a launch's reductions, of the body's numbers as an array in memory, and of the
 * temporary of partial sums k. */
#define AD_SLOT_RESULTS UINT32_MAX
#define AD_SLOT_NUMBERS (UINT32_MAX - 1)
#define AD_SLOT_PARTIAL_SUMS(k) (UINT32_MAX - 2 - (k))

#define AD_NUMBER_LITERAL UINT32_MAX /* for ad_planned_number.which */
#define AD_NO_RESULT UINT32_MAX      /* for ad_partial_sums.result */

/* Where one port of a launch lies: an item's element is `offset` plus its index times `strides`,
 * in elements from the start of the slot's view. */
typedef struct ad_planned_place {
    uint32_t slot;
    bool unrounded; /* it lies in the copy in doubles of a float32 adjoint; see view/view.h */
    int64_t offset, strides[AD_MAX_RANK];
} ad_planned_place;

/* Where one number of a launch comes from. */
typedef struct ad_planned_number {
    uint32_t which; /* one of the body's numbers, or AD_NUMBER_LITERAL for `value` */
    double value;
} ad_planned_number;

/* Where one reduction of a launch goes: it is combined by `op` into the plan's result `which`. */
typedef struct ad_planned_result {
    uint32_t which;
    ad_op op;
} ad_planned_result;

/* One launch: compiled code, its box, and the sources of its arguments. */
typedef struct ad_planned_launch {
    ad_plan *compiled; /* a counted reference */
    int64_t extents[AD_MAX_RANK];
    AD_VECTOR(ad_planned_place) places; /* by port */
    AD_VECTOR(ad_planned_number) numbers;
    AD_VECTOR(ad_planned_result) results;
    bool may_fault; /* the code counts faults, which must be read after it has run */
    ad_ir code;     /* kept for fusing if it is short and has no regions, else empty */
} ad_planned_launch;

/* An addition that many items make to each element, as in y[i] += a[i][j]. Each item stores its
 * term in a temporary, which is summed into the view in a fixed order once the launches are done.
 * If all items add to the same element, their terms are one more reduction instead. If they add to
 * the same few in an inner loop, as in y[k] += a[i][k], there is a reduction for each of those. */
typedef struct ad_partial_sums {
    ad_access access;
    /* That of the temporary, which has an element for each item, or of the inner loop's sums. */
    ad_view_spec shape;
    uint32_t result; /* the number of the first reduction, or AD_NO_RESULT */
} ad_partial_sums;

/* A zeroed temporary of doubles that takes the atomic additions to a view of another type, and is
 * added to the view once the launches are done. See wide.c. */
typedef struct ad_wide_temporary {
    uint32_t slot; /* of the view */
    bool sparse;   /* it is a list of terms, not shaped like the view; see run/sparse.h */
    ad_view_spec shape;
} ad_wide_temporary;

/* Additions that are made ahead of a plan's launches, by two plans of their own (interchange.h).
 * Those have one more slot: a temporary that the first fills and the second reads. */
typedef struct ad_stage {
    struct ad_launch_plan *plans;
    int64_t saved_count; /* the doubles in the temporary */
} ad_stage;

/* All-zero bytes are a plan that can be freed. */
typedef struct ad_launch_plan {
    AD_VECTOR(ad_planned_launch) launches; /* in the order in which they run */
    AD_VECTOR(ad_stage) stages;
    AD_VECTOR(ad_partial_sums) partials;
    AD_VECTOR(ad_wide_temporary) wides; /* number k has the slot slot_count + k */
    uint32_t slot_count;                /* of the body */
    AD_VECTOR(uint32_t) zeroed;         /* the slots to zero first */
    ad_space space;
    uint32_t numbers_in_memory; /* how many of the body's numbers AD_SLOT_NUMBERS must hold */
    uint32_t results;           /* the body's reductions, then those of partial sums */
} ad_launch_plan;

/* Frees what one launch owns. */
void ad_planned_launch_free(ad_planned_launch *launch);

/* Frees what the plan owns. */
void ad_launch_plan_free(ad_launch_plan *plan);

/* Makes the plan for a body that has no races, and for `count` slots. If fresh[s] is set, slot s is
 * *fresh*: it counts as zero although its memory is not initialised, and the plan writes all of it.
 * `fresh` may be NULL. The plan must be freed, also after a failure. */
ad_status ad_schedule_body(const ad_body *body, const ad_view *slots, size_t count,
                           const bool *fresh, ad_launch_plan *plan);

/* Finds out whether the body's store, an addition inside a region, would be atomic and so have no
 * fixed order. */
ad_status ad_addition_is_atomic(const ad_body *body, ad_ref store, const ad_view *slots,
                                bool *is_atomic);

/* Runs the plan, and gives its first `count` results; one without terms is 0. The slots must have
 * the shapes, and alias in the same way, as those that the plan was made for. See run/run.c. */
ad_status ad_launch_plan_run(const ad_launch_plan *plan, const ad_view *slots,
                             const double *numbers, int threads, double *results, size_t count);

#endif
