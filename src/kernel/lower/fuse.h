/* Two launches as one. What the second loads of the first's stores, it computes instead, so
 * an adjoint that passes from one reverse loop to the next need not touch memory. The code is
 * copied as it is, so no bit changes. */
#ifndef AD_KERNEL_LOWER_FUSE_H
#define AD_KERNEL_LOWER_FUSE_H

#include "kernel/schedule/launch_plan.h"

/* The second recipe's slots and numbers follow the first's. */
typedef struct ad_fusion {
    const ad_launch_plan *first, *second;
    const ad_view *slots;
    uint32_t first_slots, first_numbers;
    const ad_buffer *const *dropped; /* whose contents nothing needs afterwards */
    size_t dropped_count;
} ad_fusion;

/* Whether the recipe is one short launch, that only stores to its items' own elements. */
bool ad_launch_plan_can_wait(const ad_launch_plan *plan);

/* The first must be able to wait. If the two cannot be one, the result has no launches. */
ad_status ad_launch_plan_fuse(const ad_fusion *fusion, ad_launch_plan *fused);

#endif
