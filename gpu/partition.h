/* Code, cut into kernels. NVRTC takes minutes over one long kernel, and seconds
 * over its partition. Values cross from piece to piece through scratch memory. */
#ifndef AD_GPU_PARTITION_H
#define AD_GPU_PARTITION_H

#include "gpu/parameters.h"
#include "ir/liveness.h"
#include "ir/passes/passes.h"

typedef struct ad_partition {
    /* The first `hoisted` partition compute the uniform values, once for all items.
     * With none, each piece computes the few that it needs. */
    uint32_t count, hoisted;
    uint32_t slots, uniforms, reductions;
    uint32_t items_per_thread; /* the items that each thread takes; more than 1 only in one short
                                  piece */
    unsigned call_threshold;   /* operations that cost this much are not inlined */
    bool has_tallies;
    /* By instruction: */
    bool *uniform;
    uint32_t *home; /* its piece, or AD_NO_HOME if every piece that needs it items_per_thread it */
    /* born < dies if it crosses; its slot is then in scratch, or among the uniforms */
    ad_lifetime *lifetimes;
    AD_VECTOR(ad_gpu_step) steps; /* if there are any, the one piece is the interpreter */
} ad_partition;

#define AD_NO_HOME UINT32_MAX

/* Both rewrite the code, which must call no function. On failure the partition must still be freed.
 */
ad_status ad_partition_cut(ad_ir *ir, ad_partition *partition);
ad_status ad_partition_encode(ad_ir *ir, ad_partition *partition);
void ad_partition_count_outputs(const ad_ir *ir, ad_partition *partition);
void ad_partition_free(ad_partition *partition);

/* The source of each piece and, if there are reductions, of the fold after them. */
typedef AD_VECTOR(char *) ad_cuda_sources;
ad_status ad_partition_print(const ad_ir *ir, const ad_partition *partition,
                             ad_cuda_sources *sources);
void ad_cuda_sources_free(ad_cuda_sources *sources);

#endif
