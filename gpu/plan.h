/* Code that is ready to be launched: its compiled partition, or the interpreter and its steps. */
#ifndef AD_GPU_PLAN_H
#define AD_GPU_PLAN_H

#include "backend/executor.h"
#include "gpu/parameters.h"
#include "gpu/partition.h"
#include "gpu/runtime/kernel.h"

#include <stdatomic.h>

enum {
    AD_MAX_PARAMETER_WORDS = 32760 / 8 /* CUDA's limit on a kernel's parameters */
};

typedef struct ad_gpu_plan {
    ad_partition partition; /* without its arrays */
    size_t rank, numbers, ports, memory_budget;
    void *steps; /* on the device, or NULL */
    size_t step_bytes;
    atomic_bool
        steps_are_captured; /* a CUDA graph may read them at any time, so they are never freed */
    uint8_t *ops;           /* of the reductions; they follow the kernels */
    size_t count;
    ad_cuda_kernel *kernels[]; /* the partition, then the fold */
} ad_gpu_plan;

ad_status ad_gpu_run(ad_gpu_plan *plan, const ad_launch *launch);

#endif
