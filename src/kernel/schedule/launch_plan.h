/* A body as a list of launches: all that is left to do is to fill in addresses and numbers. */
#ifndef AD_KERNEL_SCHEDULE_LAUNCH_PLAN_H
#define AD_KERNEL_SCHEDULE_LAUNCH_PLAN_H

#include "backend/plans.h"
#include "kernel/body.h"

enum {
    AD_FUSIBLE_LENGTH = 256
};

/* Slots beyond the body's. */
#define AD_SLOT_RESULTS UINT32_MAX
#define AD_SLOT_PARTIAL_SUMS(k) (UINT32_MAX - 1 - (k))

typedef struct ad_planned_place {
    uint32_t slot;
    bool unrounded; /* it lies in the unrounded copy of the slot's buffer */
    int64_t offset, strides[AD_MAX_RANK];
} ad_planned_place;

typedef struct ad_planned_number {
    uint32_t which; /* of the body's numbers, or UINT32_MAX for `value` */
    double value;
} ad_planned_number;

typedef struct ad_planned_result {
    uint32_t which;
    ad_op op;
} ad_planned_result;

typedef struct ad_planned_launch {
    ad_plan *compiled;
    int64_t extents[AD_MAX_RANK];
    AD_VECTOR(ad_planned_place) places;
    AD_VECTOR(ad_planned_number) numbers;
    AD_VECTOR(ad_planned_result) results;
    bool may_fault;
    ad_ir code; /* kept for fusing, if it is short */
} ad_planned_launch;

/* Additions of many items to one element. Each item's part is spread into a temporary,
 * or for a single element summed into a result, and added once the launches are done. */
typedef struct ad_partial_sums {
    ad_access access;
    ad_view_spec shape; /* of the temporary */
    uint32_t result;    /* or UINT32_MAX */
} ad_partial_sums;

/* Atomic additions to a narrow type would round or wrap at each term. So they go to a zeroed
 * temporary of doubles, which is added to the view once the launches are done. */
typedef struct ad_wide_temporary {
    uint32_t slot; /* of the view */
    bool
        sparse; /* it is a list of terms, as in kernel/run/sparse.h, and not shaped like the view */
    ad_view_spec shape;
} ad_wide_temporary;

/* All-zero bytes can be freed. */
typedef struct ad_launch_plan {
    AD_VECTOR(ad_planned_launch) launches;
    AD_VECTOR(ad_partial_sums) partials;
    AD_VECTOR(ad_wide_temporary) wides; /* shadow k has the slot slot_count + k */
    uint32_t slot_count;
    AD_VECTOR(uint32_t) zeroed; /* the slots to zero first */
    ad_space space;
    uint32_t results; /* the body's, then the spreads' */
} ad_launch_plan;

void ad_planned_launch_free(ad_planned_launch *launch);
void ad_launch_plan_free(ad_launch_plan *plan);

/* Slots that are `fresh` count as zero but hold junk; the recipe leaves all of them
 * written. `fresh` may be NULL. On failure the recipe must still be freed. */
ad_status ad_schedule_body(const ad_body *body, const ad_view *slots, size_t count,
                           const bool *fresh, ad_launch_plan *plan);

/* The slots have the shapes, and overlap as those that the recipe was written for.
 * The first `count` results are returned; one without terms is 0. */
ad_status ad_launch_plan_run(const ad_launch_plan *plan, const ad_view *slots,
                             const double *numbers, int threads, double *results, size_t count);

#endif
