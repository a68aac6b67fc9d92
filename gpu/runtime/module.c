/* Loads, caches and launches kernels. Releasing a kernel only drops a reference. The kernel is
 * unloaded later, by a thread that loads another one in the same context and so can wait for its
 * launches. */
#include "gpu/runtime/module.h"

#include "base/error.h"
#include "base/memory.h"
#include "gpu/runtime/capture.h"
#include "view/memory.h"

#include <limits.h>
#include <pthread.h>

struct ad_cuda_kernel {
    ad_cache_entry entry; /* in its context's cache */
    const ad_context *context;
    void *module, *function;      /* the driver's handles */
    atomic_int most_shared_bytes; /* of dynamic shared memory for a launch; it only grows */
};

void ad_cuda_kernel_retain(ad_cuda_kernel *kernel)
{
    ad_cache_retain(&kernel->entry);
}

void ad_cuda_kernel_release(ad_cuda_kernel *kernel)
{
    if (kernel)
        ad_cache_release(&kernel->entry);
}

ad_cuda_kernel *ad_module_find(ad_context *context, ad_hash key)
{
    return ad_cache_find(&context->kernels, key);
}

/* Gives the kernel its module and function, and returns the driver's result. */
static int open_module(ad_cuda_kernel *kernel, ad_hash key, ad_binary cubin)
{
    const ad_cuda_kernel_name name = ad_cuda_kernel_name_of(key);
    int result = ad_driver.cuModuleLoadData(&kernel->module, cubin.data);
    if (result != CUDA_SUCCESS)
        return result;
    int shared_bytes = 0;
    result = ad_driver.cuModuleGetFunction(&kernel->function, kernel->module, name.text);
    if (result == CUDA_SUCCESS)
        result = ad_driver.cuFuncGetAttribute(
            &shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel->function);
    if (result != CUDA_SUCCESS)
        ad_driver.cuModuleUnload(kernel->module);
    kernel->most_shared_bytes = shared_bytes;
    return result;
}

/* An idle kernel may still have launches queued, so this waits for the device. */
static void unload(void *entry)
{
    ad_cuda_kernel *kernel = entry;
    ad_context_drain();
    ad_driver.cuModuleUnload(kernel->module);
    free(kernel);
}

ad_status ad_module_load(ad_context *context, ad_hash key, ad_binary cubin, ad_cuda_kernel **kernel)
{
    ad_cuda_kernel *made = malloc(sizeof *made);
    if (!made)
        return ad_fail_memory();
    *made = (ad_cuda_kernel){.context = context};
    const int result = AD_WITH_ROOM(context, open_module(made, key, cubin));
    if (result != CUDA_SUCCESS) {
        free(made);
        return ad_driver_status(result, "load a kernel");
    }
    *kernel = ad_cache_add(&context->kernels, key, &made->entry, unload);
    return AD_OK;
}

/* Raises the kernel's limit on dynamic shared memory. The lock keeps a thread that wants less from
 * lowering it again. */
static ad_status allow_shared_bytes(ad_cuda_kernel *kernel, unsigned bytes)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int result = CUDA_SUCCESS;
    const int wanted = (int)AD_MIN(bytes, INT_MAX);
    pthread_mutex_lock(&lock);
    if (wanted > kernel->most_shared_bytes) {
        result = ad_driver.cuFuncSetAttribute(
            kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, wanted);
        if (result == CUDA_SUCCESS)
            kernel->most_shared_bytes = wanted;
    }
    pthread_mutex_unlock(&lock);
    return ad_driver_status(result, "give a kernel the shared memory that it needs");
}

ad_status ad_cuda_kernel_launch(const ad_cuda_kernel *kernel, unsigned blocks, unsigned threads,
                                unsigned shared_bytes, const void *parameter)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    if (context != kernel->context)
        return ad_fail(AD_ERROR_STATE, "the kernel was loaded in another CUDA context; do not "
                                       "change the thread's GPU in the middle of a call");
    if (blocks == 0)
        return AD_OK;
    const ad_capture capture = ad_stream_capture();
    if (capture == AD_BLOCKED_BY_CAPTURE)
        return ad_stream_check_queue();
    /* The program may launch its graph at any time, so this reference is never released. */
    if (capture == AD_CAPTURED)
        ad_cuda_kernel_retain((ad_cuda_kernel *)kernel);
    if (shared_bytes > (unsigned)kernel->most_shared_bytes)
        AD_TRY(allow_shared_bytes((ad_cuda_kernel *)kernel, shared_bytes));
    void *parameters[] = {(void *)parameter};
    /* A launch can need memory, for the threads' stacks. */
    const int result = AD_WITH_ROOM(
        context, ad_driver.cuLaunchKernel(kernel->function, blocks, 1, 1, threads, 1, 1,
                                          shared_bytes, ad_stream_current(), parameters, NULL));
    return ad_driver_status(result, "launch a kernel");
}
