/* Releasing a kernel only counts. It is unloaded later, by a thread that is in
 * its context and can wait for its launches. The lock is never held over a wait. */
#include "gpu/runtime/module.h"

#include "base/error.h"
#include "base/memory.h"
#include "gpu/runtime/capture.h"
#include "view/memory.h"

#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <sys/queue.h>

struct ad_cuda_kernel {
    const ad_context *context;
    ad_hash key;
    void *module, *function;
    atomic_int most_shared_bytes; /* that a launch may ask for; it only grows */
    size_t references;
    TAILQ_ENTRY(ad_cuda_kernel) link; /* in `idle`, while there are no references */
};

TAILQ_HEAD(kernel_list, ad_cuda_kernel);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *kernels;
static struct kernel_list idle = TAILQ_HEAD_INITIALIZER(idle); /* latest first */

static int compare(const void *a, const void *b)
{
    const ad_cuda_kernel *x = a, *y = b;
    if (x->context != y->context)
        return x->context->device.id < y->context->device.id ? -1 : 1;
    return ad_hash_compare(x->key, y->key);
}

static ad_cuda_kernel *hold_locked(ad_cuda_kernel *kernel)
{
    if (kernel->references++ == 0)
        TAILQ_REMOVE(&idle, kernel, link);
    return kernel;
}

ad_cuda_kernel *ad_cuda_kernel_hold(ad_cuda_kernel *kernel)
{
    pthread_mutex_lock(&lock);
    hold_locked(kernel);
    pthread_mutex_unlock(&lock);
    return kernel;
}

void ad_cuda_kernel_release(ad_cuda_kernel *kernel)
{
    if (!kernel)
        return;
    pthread_mutex_lock(&lock);
    if (--kernel->references == 0)
        TAILQ_INSERT_HEAD(&idle, kernel, link);
    pthread_mutex_unlock(&lock);
}

ad_cuda_kernel *ad_module_find(const ad_context *context, ad_hash key)
{
    pthread_mutex_lock(&lock);
    ad_cuda_kernel *const *node =
        tfind(&(ad_cuda_kernel){.context = context, .key = key}, &kernels, compare);
    ad_cuda_kernel *kernel = node ? hold_locked(*node) : NULL;
    pthread_mutex_unlock(&lock);
    return kernel;
}

static int open_module(ad_cuda_kernel *kernel, ad_binary cubin)
{
    char name[sizeof AD_KERNEL_PREFIX + AD_HASH_DIGITS];
    snprintf(name, sizeof name, AD_KERNEL_PREFIX "%s", ad_hash_digits(kernel->key).text);
    int result = ad_driver.cuModuleLoadData(&kernel->module, cubin.data);
    if (result != CUDA_SUCCESS)
        return result;
    int shared_bytes = 0;
    result = ad_driver.cuModuleGetFunction(&kernel->function, kernel->module, name);
    if (result == CUDA_SUCCESS)
        result = ad_driver.cuFuncGetAttribute(
            &shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel->function);
    if (result != CUDA_SUCCESS)
        ad_driver.cuModuleUnload(kernel->module);
    kernel->most_shared_bytes = shared_bytes;
    return result;
}

static void destroy(ad_cuda_kernel *kernel)
{
    ad_driver.cuModuleUnload(kernel->module);
    free(kernel);
}

ad_status ad_module_load(const ad_context *context, ad_hash key, ad_binary cubin,
                         ad_cuda_kernel **kernel)
{
    ad_cuda_kernel *made = malloc(sizeof *made);
    if (!made)
        return ad_fail_memory();
    *made = (ad_cuda_kernel){.context = context, .key = key, .references = 1};
    const int result = AD_WITH_ROOM(context, open_module(made, cubin));
    if (result != CUDA_SUCCESS) {
        free(made);
        return ad_driver_status(result, "load a kernel");
    }
    /* Another thread may have loaded the same kernel meanwhile. */
    pthread_mutex_lock(&lock);
    ad_cuda_kernel *const *node = tsearch(made, &kernels, compare);
    *kernel = !node ? NULL : *node == made ? made : hold_locked(*node);
    pthread_mutex_unlock(&lock);
    if (*kernel != made)
        destroy(made);
    return *kernel ? AD_OK : ad_fail_memory();
}

/* Half of them go at once, which makes the wait rare. */
void ad_modules_evict(const ad_context *context)
{
    struct kernel_list evicted = TAILQ_HEAD_INITIALIZER(evicted);
    size_t count = 0;
    pthread_mutex_lock(&lock);
    for (const ad_cuda_kernel *kernel = TAILQ_FIRST(&idle); kernel;
         kernel = TAILQ_NEXT(kernel, link))
        count += kernel->context == context;
    const size_t kept = count > AD_MOST_IDLE_KERNELS ? AD_MOST_IDLE_KERNELS / 2 : count;
    for (ad_cuda_kernel *kernel = TAILQ_LAST(&idle, kernel_list), *newer; count > kept;
         kernel = newer) {
        newer = TAILQ_PREV(kernel, kernel_list, link);
        if (kernel->context != context)
            continue;
        tdelete(kernel, &kernels, compare);
        TAILQ_REMOVE(&idle, kernel, link);
        TAILQ_INSERT_HEAD(&evicted, kernel, link);
        count--;
    }
    pthread_mutex_unlock(&lock);
    if (!TAILQ_EMPTY(&evicted))
        ad_context_drain();
    for (ad_cuda_kernel *kernel = TAILQ_FIRST(&evicted), *next; kernel; kernel = next) {
        next = TAILQ_NEXT(kernel, link);
        destroy(kernel);
    }
}

static ad_status allow_shared_bytes(ad_cuda_kernel *kernel, unsigned bytes)
{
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
        ad_cuda_kernel_hold((ad_cuda_kernel *)kernel);
    if (shared_bytes > (unsigned)kernel->most_shared_bytes)
        AD_TRY(allow_shared_bytes((ad_cuda_kernel *)kernel, shared_bytes));
    void *parameters[] = {(void *)parameter};
    /* A launch can need memory, for the threads' stacks. */
    const int result = AD_WITH_ROOM(
        context, ad_driver.cuLaunchKernel(kernel->function, blocks, 1, 1, threads, 1, 1,
                                          shared_bytes, ad_stream_current(), parameters, NULL));
    return ad_driver_status(result, "launch a kernel");
}
