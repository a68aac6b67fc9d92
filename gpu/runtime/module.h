/* Loaded kernels, one module each, cached by context and key. */
#ifndef AD_GPU_RUNTIME_MODULE_H
#define AD_GPU_RUNTIME_MODULE_H

#include "gpu/runtime/compile.h"
#include "gpu/runtime/context.h"

enum {
    AD_MOST_IDLE_KERNELS = 512 /* without a reference, in one context, when a load begins */
};

/* Both yield a counted reference. The context is the current one. */
ad_cuda_kernel *ad_module_find(const ad_context *context, ad_hash key);
ad_status ad_module_load(const ad_context *context, ad_hash key, ad_binary cubin,
                         ad_cuda_kernel **kernel);

/* One more reference to a kernel that has one. */
ad_cuda_kernel *ad_cuda_kernel_hold(ad_cuda_kernel *kernel);

/* With too many idle kernels in the current context, unloads those idle for longest. */
void ad_modules_evict(const ad_context *context);

#endif
