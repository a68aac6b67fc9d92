/* A partition is code that has been divided among CUDA kernels, which run one after another. NVRTC
 * takes minutes over one very long kernel, but seconds over the same code in short ones, which it
 * compiles in parallel. partition.c shows how the code is divided. */
#ifndef AD_GPU_PARTITION_H
#define AD_GPU_PARTITION_H

#include "gpu/arrays.h"
#include "gpu/parameters.h"
#include "ir/liveness.h"
#include "ir/passes/passes.h"

/* The kernels of some code, and the memory through which values pass between them. */
typedef struct ad_partition {
    uint32_t count; /* of kernels, without the final reduction */
    /* The first `hoisted` kernels run on one thread, and compute the values that all items share.
     * If there are none, each kernel computes those that it needs. */
    uint32_t hoisted;
    uint32_t slots;            /* the doubles of scratch memory that each item needs */
    uint32_t uniforms;         /* the doubles that the hoisted kernels leave for others */
    uint32_t reductions;       /* in the code, where that of an array counts for each element */
    uint32_t items_per_thread; /* more than 1 only if the items' code is one short kernel */
    unsigned call_threshold;   /* operations that cost this much are called, and not inlined */
    bool has_tallies;
    bool has_control;   /* the code is not straight-line */
    bool is_idempotent; /* running an item twice leaves its ports as running it once does */
    uint32_t
        status_slot; /* in which code with control passes each item's status to a later kernel */
    ad_ref refilled_loop; /* see refill.h; AD_REF_NONE if there is none */
    ad_array_layout arrays;
    AD_VECTOR(double) constants; /* those of the code, and then those of the bytecode */

    /* These three have an entry for each instruction. */
    bool *uniform;  /* whether all items share its value */
    uint32_t *home; /* the kernel that computes it, or AD_NO_HOME */
    /* If another kernel uses it, born < dies, and `slot` is where it is kept: in the item's scratch
     * memory, or among the uniforms. */
    ad_lifetime *lifetimes;

    /* The bytecode, if the one kernel is the interpreter. `uniform` and `home` are then NULL. */
    AD_VECTOR(ad_gpu_step) steps;
} ad_partition;

/* The home of an instruction that is repeated in each kernel that needs it, such as a load. */
#define AD_NO_HOME UINT32_MAX

/* Divides bound code among compiled kernels. The code must call no function, and may be rewritten.
 * The partition must be freed after a failure too. */
ad_status ad_partition_cut(ad_ir *ir, ad_partition *partition);

/* The same for the interpreted tier: it makes one kernel, and the bytecode for it to run. */
ad_status ad_partition_encode(ad_ir *ir, ad_partition *partition);

/* For the two functions above: fills in what they find in the same way, such as the reductions, the
 * arrays and the code's constants. `home` must have been set, if there is to be one. */
ad_status ad_partition_survey(const ad_ir *ir, ad_partition *partition);

/* How many reductions the instruction counts as. */
static inline uint32_t ad_reductions_of(const ad_instr *instr)
{
    return ad_instr_has(instr, AD_REDUCES) ? AD_MAX(instr->size, 1) : 0;
}

/* The operation by which an instruction that reduces combines its partial results. */
static inline ad_op ad_reduction_op(const ad_instr *instr)
{
    return instr->kind == AD_REDUCE ? instr->op : AD_OP_ADD;
}

/* Frees the arrays. The counts stay valid. */
void ad_partition_free(ad_partition *partition);

/* A list of CUDA sources, which owns its strings. All-zero bytes are the empty one. */
typedef AD_VECTOR(char *) ad_cuda_sources;

/* Appends the source of each kernel and, if the code has reductions, that of the final reduction.
 * `ir` is the code as the partitioning left it. */
ad_status ad_partition_print(const ad_ir *ir, const ad_partition *partition,
                             ad_cuda_sources *sources);

/* Frees the list and its strings. */
void ad_cuda_sources_free(ad_cuda_sources *sources);

#endif
