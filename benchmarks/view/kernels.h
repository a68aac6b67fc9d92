/* The view functions alone, in CUDA. Each returns NULL, or CUDA's message. */
#ifndef VIEW_KERNELS_H
#define VIEW_KERNELS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kernel_memory {
    double *inputs[2], *buffers[2]; /* on the device */
    double *block_sums;             /* on the host, where the device can write */
} kernel_memory;

/* `memory` starts as zeros, and is closed even if this fails. */
const char *kernels_open(kernel_memory *memory, const double *first, const double *second,
                         int64_t length);
void kernels_close(kernel_memory *memory);

/* Each array has fewer than 2^31 elements. */
const char *kernels_residual(const kernel_memory *memory, int n, double *value);
const char *kernels_diffusion(const kernel_memory *memory, int n, int steps, double *value);

#ifdef __cplusplus
}
#endif

#endif
