/* One tier of code on the GPU, loaded and ready to be launched. executor.c makes it, and launch.c
 * runs it. */
#ifndef AD_GPU_PLAN_H
#define AD_GPU_PLAN_H

#include "backend/executor.h"
#include "gpu/parameters.h"
#include "gpu/partition.h"
#include "gpu/runtime/kernel.h"

#include <stdatomic.h>

enum {
    AD_MAX_PARAMETER_WORDS = 32760 / 8 /* CUDA's limit on a kernel's parameters, in 8-byte words */
};

/* The rows that launches give a growing array (see arrays.h). They only increase. */
typedef struct ad_growing_array {
    _Atomic uint32_t rows;
    uint32_t most_rows;
} ad_growing_array;

/* The kernels of one tier, and what a launch must know of their code. */
typedef struct ad_gpu_plan {
    ad_partition partition;      /* only its counts may be read, since its arrays have been freed */
    size_t rank, numbers, ports; /* as in the ad_ir */
    size_t memory_budget;        /* the most bytes that a launch should allocate */
    int multiprocessors;
    /* One block of device memory holds the constants and then the bytecode. Either may be NULL. */
    double *constants;
    ad_gpu_step *steps;
    size_t device_bytes;
    /* A CUDA graph may read that block at any time, so it is then never freed. */
    atomic_bool is_captured;
    uint8_t *ops; /* the operation of each reduction */
    ad_growing_array *growing;
    size_t count;              /* of kernels */
    ad_cuda_kernel *kernels[]; /* those of the partition, and then the final reduction if any */
} ad_gpu_plan;

/* Queues a launch on the thread's stream. It waits only if the launch asks for totals or tallies,
 * or the code has growing arrays. */
ad_status ad_gpu_run(ad_gpu_plan *plan, const ad_launch *launch);

#endif
