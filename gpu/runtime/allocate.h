/* The functions of ad_cuda_memory that take memory and give it back. See view/memory.h. */
#ifndef AD_GPU_RUNTIME_ALLOCATE_H
#define AD_GPU_RUNTIME_ALLOCATE_H

#include <adtape/status.h>

ad_status ad_cuda_allocate(size_t bytes, bool transient, void **data);
void ad_cuda_release(void *data, size_t bytes, bool transient);
ad_status ad_cuda_allocate_pinned(size_t bytes, void **data);
void ad_cuda_release_pinned(void *data, size_t bytes);
void ad_cuda_trim(void);

#endif
