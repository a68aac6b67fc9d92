/* The device memory of one launch, and how it is kept within the plan's budget.
 *
 * If the scratch memory of all the items would pass the budget, they run in *slices*, one after
 * another. A slice's length is a power of two, so it is a subtree of every reduction, and slicing
 * changes no bit. Where one kernel does all the items' work, only the warps that are running need
 * storage for arrays, so they *lease* their shares (see arrays.cuh), and slices can be longer. */
#ifndef AD_GPU_LAUNCH_MEMORY_H
#define AD_GPU_LAUNCH_MEMORY_H

#include "gpu/plan.h"

/* One block of memory, and its parts. A part that the launch does not need is empty. */
typedef struct ad_launch_memory {
    double *data; /* NULL if all parts are empty */
    size_t bytes;
    int64_t slice;      /* the items in each slice but the last */
    size_t slice_count; /* 0 if there are no items */
    double *scratch, *storage, *uniforms;
    /* The partial results of the warps, of their groups and of the slices, and the totals. */
    ad_partials warps, groups, slices, totals;
    size_t shares;
    unsigned *leases; /* NULL unless warps lease shares or refill their lanes */
    size_t lease_bytes;
    /* AD_MAX_TALLIES tallies, and then ad_launch_header.needed_rows. Both start as zeros. */
    unsigned long long *counters;
    size_t counter_bytes;
} ad_launch_memory;

/* Allocates the memory for this many items, with `share_rows` rows in each share of storage. It
 * takes less than the budget if the device is short of memory, and more if one block needs more. */
ad_status ad_launch_memory_allocate(const ad_gpu_plan *plan, int64_t items, size_t share_rows,
                                    ad_launch_memory *memory);

/* Frees the memory, once the work that is queued has ended. All-zero bytes can be freed. */
void ad_launch_memory_free(ad_launch_memory *memory);

/* How many pieces of this size the count fills or begins. */
static inline size_t ad_divide_up(size_t count, size_t size)
{
    return (count + size - 1) / size;
}

#endif
