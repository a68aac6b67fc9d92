/* What the CUDA executor needs of the runtime: the current device, and kernels that are compiled
 * from source, cached in memory and on disk, and launched. */
#ifndef AD_GPU_RUNTIME_KERNEL_H
#define AD_GPU_RUNTIME_KERNEL_H

#include <adtape/status.h>

/* The properties of a context's GPU. */
typedef struct ad_device {
    uint64_t id;      /* of the context; kernels serve only the one they were loaded in */
    int architecture; /* the compute capability times ten, such as 90 */
    int multiprocessors;
    size_t memory_bytes;
} ad_device;

/* Describes the device of the thread's current context. If the thread has none, the primary context
 * of device 0 becomes current. */
ad_status ad_device_enter(ad_device *device);

/* Makes the context whose ad_device has this id current on a thread of the library's own. */
ad_status ad_device_use(uint64_t id);

enum {
    /* The size of a staging slot. It is meant for results so short that latency is all they cost.
     */
    AD_STAGING_BYTES = 16384
};

/* Borrows a staging slot of the current context: AD_STAGING_BYTES of page-locked host memory, which
 * kernels can write. Returns NULL if none is free. */
void *ad_staging_take(void);

/* Gives a staging slot back, in the context that it was taken from. NULL is ignored. */
void ad_staging_return(void *memory);

/* A kernel that is loaded in one context. It is reference-counted. */
typedef struct ad_cuda_kernel ad_cuda_kernel;

/* Gives a reference to the kernel of each source, in the current context. Each source defines
 * `extern "C" __global__ void AD_KERNEL(...)`, and may include the embedded headers. What no cache
 * holds is compiled in parallel, equal sources once. On failure every kernel is NULL. */
ad_status ad_cuda_kernels_load(const char *const *sources, size_t count, ad_cuda_kernel **kernels);

/* Drops a reference. Any thread may, even while launches of the kernel are queued. NULL is ignored.
 */
void ad_cuda_kernel_release(ad_cuda_kernel *kernel);

/* Compiles the sources into the disk cache without loading them. It needs no driver and no GPU. */
ad_status ad_cuda_kernels_compile(const char *const *sources, size_t count, int architecture);

/* Queues the kernel, whose one parameter is at `parameter`, on the thread's stream. */
ad_status ad_cuda_kernel_launch(const ad_cuda_kernel *kernel, unsigned blocks, unsigned threads,
                                unsigned shared_bytes, const void *parameter);

#endif
