/* The view functions alone, in CUDA. Each returns NULL, or CUDA's message. */
#ifndef VIEW_KERNELS_H
#define VIEW_KERNELS_H

#include "arrays.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kernel_memory {
    view_arrays arrays; /* on the device, each from kernels_allocate */
    double *block_sums; /* on the host, where the device can write */
} kernel_memory;

/* `memory` starts as zeros, and is closed even if this fails. Closing frees its arrays too. */
const char *kernels_open(kernel_memory *memory);
void kernels_close(kernel_memory *memory);

/* Makes an array on the device: a copy of `host`, unless that is NULL. */
const char *kernels_allocate(void **device, const void *host, size_t bytes);

const char *kernels_run(const kernel_memory *memory, view_workload workload, double *value);

/* The statements workload as one kernel, with no array between its statements. */
const char *kernels_run_fused(const kernel_memory *memory, double *value);

#ifdef __cplusplus
}
#endif

#endif
