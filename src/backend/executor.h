/* What runs bound code over a box of items. Executors know no calculus.
 *
 * Items run in any order. A reduction combines them in an order that depends on
 * their indices alone. */
#ifndef AD_BACKEND_EXECUTOR_H
#define AD_BACKEND_EXECUTOR_H

#include "ir/ir.h"
#include "ops/moments.h"

enum {
    /* Code with tallies leaves the last to the executor, which counts there the reductions that
     * are not finite as their ports hold them. */
    AD_TALLY_NONFINITE_TOTALS = AD_MAX_TALLIES - 1
};

/* Where a port lies. Strides count elements. A row that an operand names lies at
 * that multiple of strides[0]. */
typedef struct ad_place {
    char *data;
    int64_t column_stride, strides[AD_MAX_RANK];
} ad_place;

typedef struct ad_launch {
    int64_t extents[AD_MAX_RANK];
    const ad_place *places; /* one per port */
    const double *numbers;
    /* The key of the random draws. The item with index 0 has the number `first_item`. */
    uint64_t seed;
    int64_t first_item;
    /* If not NULL, host memory that receives the reductions, in the order of the code, in
     * place of their ports. The call then waits for a GPU. */
    double *totals;
    int threads; /* on the CPU; 0 leaves it to OpenMP */
    /* Receives the tallies, so the call waits for a GPU. May be NULL if the code has none. */
    int64_t *tallies;
} ad_launch;

typedef struct ad_executor {
    /* Names what would run code now. A plan serves only the target it was made for. */
    ad_status (*target)(uint64_t *target);
    /* May rewrite the code, or take it. The caller still frees it. */
    ad_status (*prepare)(ad_ir *ir, void **plan);
    /* Any number of threads may run one plan at once. */
    ad_status (*run)(const void *plan, const ad_launch *launch);
    void (*release)(void *plan);
} ad_executor;

/* Each executor can interpret code or compile it, with the same bits. */
typedef enum ad_when {
    AD_WHEN_HOT,
    AD_NEVER,
    AD_ALWAYS
} ad_when;

/* From ADTAPE_COMPILE. */
ad_when ad_when_to_compile(void);

extern const ad_executor ad_cpu_executor, ad_cuda_executor;

static inline const ad_executor *ad_executor_of(ad_space space)
{
    return space == AD_CUDA ? &ad_cuda_executor : &ad_cpu_executor;
}

/* What a reduction by `op` starts from. NaN is what fmax and fmin ignore. */
static inline double ad_reduction_start(ad_op op)
{
    return op == AD_OP_ADD ? 0.0 : __builtin_nan("");
}

#endif
