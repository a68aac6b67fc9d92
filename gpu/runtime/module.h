/* The kernels that are loaded in a CUDA context. Each is a module of its own, and is cached under
 * the key of its source (see ad_compile_key). */
#ifndef AD_GPU_RUNTIME_MODULE_H
#define AD_GPU_RUNTIME_MODULE_H

#include "gpu/runtime/compile.h"
#include "gpu/runtime/context.h"

/* Returns a reference to the context's kernel with this key, or NULL if it is not loaded. */
ad_cuda_kernel *ad_module_find(ad_context *context, ad_hash key);

/* Loads a cubin into the context, which must be current, and gives a reference to its kernel. It
 * may unload others, and then waits for the device. The thread's capture mode must be relaxed. */
ad_status ad_module_load(ad_context *context, ad_hash key, ad_binary cubin,
                         ad_cuda_kernel **kernel);

/* Adds a reference to a kernel to which the caller already has one. */
void ad_cuda_kernel_retain(ad_cuda_kernel *kernel);

#endif
