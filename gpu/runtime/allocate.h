/* Allocation of device memory and page-locked host memory. These are members of ad_cuda_memory, so
 * view/memory.h has their contracts. */
#ifndef AD_GPU_RUNTIME_ALLOCATE_H
#define AD_GPU_RUNTIME_ALLOCATE_H

#include <adtape/status.h>

/* Allocates device memory in the thread's context. Transient memory is not zeroed, and may be used
 * only in the order of the thread's stream. Other memory is zeroed, and any stream may use it. */
ad_status ad_cuda_allocate(size_t bytes, bool transient, void **data);

/* Releases memory from ad_cuda_allocate, on any thread, without disturbing the work that is queued
 * on it. `bytes` and `transient` are those of the allocation. */
void ad_cuda_release(void *data, size_t bytes, bool transient);

/* Allocates page-locked host memory, which the GPU can read and write directly. */
ad_status ad_cuda_allocate_pinned(size_t bytes, void **data);

/* Releases memory from ad_cuda_allocate_pinned, on any thread. */
void ad_cuda_release_pinned(void *data, size_t bytes);

/* Returns the unused memory of each context's pool to the device, unless there is little of it. */
void ad_cuda_trim(void);

#endif
