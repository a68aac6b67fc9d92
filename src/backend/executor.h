/* The interface of an executor, which runs bound code (see ir/ir.h) for every item of a launch.
 * There is one for the CPU and one for CUDA. An executor knows nothing of derivatives: to it, an
 * adjoint is just more code.
 *
 * Items run in any order. A reduction combines them in an order that depends on their indices
 * alone, so its bits do not depend on the number of threads. */
#ifndef AD_BACKEND_EXECUTOR_H
#define AD_BACKEND_EXECUTOR_H

#include "ir/ir.h"
#include "ops/moments.h"

enum {
    /* Code that has tallies must not use the last one. The executor counts there the reductions
     * whose totals are not finite once converted to their ports' types. */
    AD_TALLY_NONFINITE_TOTALS = AD_MAX_TALLIES - 1
};

/* Where a port lies in memory. Column c of the item with index i is the element c * column_stride +
 * i[0] * strides[0] + i[1] * strides[1] + ... from `data`. A row r that an operand names begins at
 * element r * strides[0]. */
typedef struct ad_place {
    char *data;
    int64_t column_stride, strides[AD_MAX_RANK];
} ad_place;

/* All that one run of code needs besides the code itself. */
typedef struct ad_launch {
    int64_t extents[AD_MAX_RANK]; /* of the box of items */
    const ad_place *places;       /* one per port */
    const double *numbers;        /* that AD_NUMBER reads */
    /* The key of the random draws, which count the item with index 0 as number `first_item`. */
    uint64_t seed;
    int64_t first_item;
    /* If not NULL, host memory that receives the reductions, in the order of the code, instead of
     * their ports. The call then waits for the GPU. The code must have no AD_REDUCE_M2. */
    double *totals;
    int threads; /* on the CPU; 0 leaves it to OpenMP */
    /* Host memory that receives the AD_MAX_TALLIES tallies, for which the call waits for the GPU.
     * It may be NULL if the code has none. */
    int64_t *tallies;
} ad_launch;

/* The two ways in which an executor can run code. They give the same bits. */
typedef enum ad_tier {
    AD_TIER_INTERPRETED,
    AD_TIER_COMPILED
} ad_tier;

/* An executor's estimates for some code, in seconds, by which jit.h decides when to compile
 * it. Both are infinite if the code cannot be compiled. */
typedef struct ad_jit_costs {
    double lookup;  /* to find out whether the disk cache has the machine code */
    double compile; /* to compile it otherwise */
} ad_jit_costs;

/* The functions of an executor. Only jit.c calls those after `target`. `code` is the executor's own
 * object. Any number of threads may run it at once, also while one thread compiles it. */
typedef struct ad_executor {
    /* Identifies what would run code on this thread: an instruction set, or a CUDA context. Code
     * serves only the target that it was prepared for. */
    ad_status (*target)(uint64_t *target);
    /* Makes a target current on a background thread that is to compile for it. May be NULL. */
    ad_status (*use_target)(uint64_t target);
    /* Checks the IR and makes `code` of it. It may rewrite or take the IR; the caller frees it. */
    ad_status (*prepare)(ad_ir *ir, void **code, ad_jit_costs *costs);
    /* Readies the interpreted tier, before its first launch. NULL if `prepare` always does. */
    ad_status (*prepare_interpreter)(void *code);
    /* Readies the compiled tier, and sets *compiled if it has. With `only_if_cached` it runs no
     * compiler, and after a miss it may correct the cost of compiling. */
    ad_status (*compile)(void *code, bool only_if_cached, ad_jit_costs *costs, bool *compiled);
    /* Completes the compiled tier after `compile`, on a thread of the caller's. May be NULL. */
    ad_status (*load)(void *code);
    /* Estimates how long a launch takes in the interpreted tier. */
    double (*seconds_to_interpret)(const void *code, const ad_launch *launch);
    /* Whether the launch must repeat its bits, and they would differ between the tiers. May be
     * NULL. */
    bool (*needs_final_tier)(const void *code, const ad_launch *launch);
    /* Runs a launch in a tier that is ready. A GPU only queues it, on the thread's stream. */
    ad_status (*run)(const void *code, ad_tier tier, const ad_launch *launch);
    /* Frees the code. */
    void (*release)(void *code);
    /* The fraction of the cost of compiling that code spends in the interpreter before compiling
     * starts. It is 1 where the compiler takes its cores from the launches. */
    double patience;
    /* An interpreted launch goes on in the compiled tier as soon as `compile` has readied that. */
    bool changes_tier_midway;
} ad_executor;

/* The two executors, which backend/cpu and gpu define. */
extern const ad_executor ad_cpu_executor, ad_cuda_executor;

/* The executor for views in this space. */
static inline const ad_executor *ad_executor_of(ad_space space)
{
    return space == AD_CUDA ? &ad_cuda_executor : &ad_cpu_executor;
}

/* The identity of a reduction by `op`: 0 for a sum, and NaN for fmax and fmin, which ignore it. */
static inline double ad_reduction_start(ad_op op)
{
    return op == AD_OP_ADD ? 0.0 : __builtin_nan("");
}

#endif
