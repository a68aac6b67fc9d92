/* From CUDA source to a launch, through caches in memory and on disk. */
#ifndef AD_GPU_RUNTIME_KERNEL_H
#define AD_GPU_RUNTIME_KERNEL_H

#include <adtape/status.h>

typedef struct ad_device {
    uint64_t id;      /* of the context; kernels serve only the one they were loaded in */
    int architecture; /* such as 90 */
    int multiprocessors;
    size_t memory_bytes;
} ad_device;

/* The device of the thread's current context. With none, device 0's primary
 * context becomes current. */
ad_status ad_device_enter(ad_device *device);

enum {
    AD_STAGING_BYTES = 16384
};

/* Borrows page-locked host memory of that size, which kernels can write. NULL if all is in use. */
void *ad_staging_take(void);
void ad_staging_return(void *memory);

typedef struct ad_cuda_kernel ad_cuda_kernel;

/* Each source defines `extern "C" __global__ void AD_KERNEL(...)`, and may include
 * the embedded headers. What no cache holds is compiled in parallel, equal sources
 * once. On failure every kernel is NULL. */
ad_status ad_cuda_kernels_load(const char *const *sources, size_t count, ad_cuda_kernel **kernels);

/* From any thread, also while launches of it are queued. NULL is ignored. */
void ad_cuda_kernel_release(ad_cuda_kernel *kernel);

/* Compiles into the disk cache, and needs no driver. */
ad_status ad_cuda_kernels_compile(const char *const *sources, size_t count, int architecture);

/* Queues the kernel, whose one parameter is at `parameter`, on the thread's stream. */
ad_status ad_cuda_kernel_launch(const ad_cuda_kernel *kernel, unsigned blocks, unsigned threads,
                                unsigned shared_bytes, const void *parameter);

#endif
