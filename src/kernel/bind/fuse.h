/* Producer-consumer fusion of two launches of parallel loops (kernel/loop.h) over the same box.
 * Where the second loads what the first stores, it computes that value instead. So an adjoint that
 * passes from one reverse loop to the next need not go through memory:
 *
 *     first:     t[i] = 2 * a[i]
 *     second:    b[i] += t[i] + t[i + 1]       =>       b[i] += 2 * a[i] + 2 * a[i + 1]
 *
 * The store to t is left out if nothing needs it afterwards. Finished code is copied as it is, so
 * fusing changes no bit of any result. */
#ifndef AD_KERNEL_BIND_FUSE_H
#define AD_KERNEL_BIND_FUSE_H

#include "kernel/schedule/launch_plan.h"

/* Two plans to fuse. In the result, the second's slots and numbers follow the first's. */
typedef struct ad_fusion {
    const ad_launch_plan *first, *second;
    const ad_view *slots;                /* of both */
    uint32_t first_slots, first_numbers; /* how many the first has */
    const ad_buffer *const *dropped;     /* buffers whose contents nothing needs afterwards */
    size_t dropped_count;
} ad_fusion;

/* Whether the plan can be the first of a fusion: it is one short launch whose only effects are
 * affine stores, so nobody waits for a result or a fault. */
bool ad_launch_plan_can_wait(const ad_launch_plan *plan);

/* Fuses two plans, of which the first can wait. If that is impossible or would not pay, the result
 * has no launches. It must be freed in any case. */
ad_status ad_launch_plan_fuse(const ad_fusion *fusion, ad_launch_plan *fused);

#endif
