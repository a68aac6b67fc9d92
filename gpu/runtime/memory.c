/* The CUDA memory space. */
#include "view/memory.h"

#include "base/error.h"
#include "base/memory.h"
#include "gpu/runtime/context.h"

#include <stdio.h>
#include <string.h>

static ad_status describe(char *name, size_t size)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    AD_TRY(ad_nvrtc_load());
    if (size == 0)
        return AD_OK;
    char model[256];
    AD_TRY(ad_driver_status(ad_driver.cuDeviceGetName(model, sizeof model, context->ordinal),
                            "name the GPU"));
    snprintf(name, size, "%s", model);
    return AD_OK;
}

static ad_status check_pointer(const void *data, size_t bytes)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    if (bytes == 0)
        return AD_OK;
    unsigned type = 0, managed = 0;
    int ordinal = 0;
    uintptr_t begin = 0;
    size_t size = 0;
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&type, &managed, &ordinal, &begin, &size};
    AD_TRY(ad_driver_status(
        ad_driver.cuPointerGetAttributes(AD_LENGTH(attributes), attributes, values, data),
        "look up the pointer"));
    if (!managed && type != CU_MEMORYTYPE_DEVICE)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%p is not CUDA device or managed memory; wrap host memory as AD_HOST, and "
                       "copy it to a mirror",
                       data);
    if (!managed && ordinal != context->ordinal)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "%p is memory of GPU %d, but the thread's current GPU is %d; call "
                       "cudaSetDevice first",
                       data, ordinal, context->ordinal);
    const size_t room = begin + size - (uintptr_t)data;
    if (size > 0 && bytes > room)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the view spans %zu bytes, but the CUDA allocation at %p ends after %zu; "
                       "check the extents and the strides",
                       bytes, data, room);
    return AD_OK;
}

/* The thread may have another context, or none, so the memory's own is made
 * current for the release. */
static void release(void *data, size_t bytes, bool transient)
{
    (void)bytes;
    ad_context *context;
    if (transient && ad_context_enter(&context) == AD_OK && context->pool) {
        ad_driver.cuMemFreeAsync(data, ad_stream_current());
        return;
    }
    void *owner = NULL;
    ad_driver.cuPointerGetAttributes(1, (int[]){CU_POINTER_ATTRIBUTE_CONTEXT}, (void *[]){&owner},
                                     data);
    if (!owner || ad_driver.cuCtxPushCurrent(owner) != CUDA_SUCCESS)
        return;                   /* the memory went with its context */
    ad_driver.cuCtxSynchronize(); /* any stream may still be using it */
    ad_driver.cuMemFree(data);
    ad_driver.cuCtxPopCurrent(&owner);
}

static ad_status wait_for_stream(void)
{
    return ad_driver_status(ad_driver.cuStreamSynchronize(ad_stream_current()),
                            "finish the queued work");
}

static ad_status zero(void *data, size_t bytes)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    if (bytes == 0)
        return AD_OK;
    return ad_driver_status(ad_driver.cuMemsetD8Async(data, 0, bytes, ad_stream_current()),
                            "zero memory");
}

static ad_status reserve(const ad_context *context, size_t bytes, bool pooled, void **data)
{
    int result = CUDA_ERROR_OUT_OF_MEMORY;
    if (bytes <= context->device.memory_bytes)
        result = AD_WITH_ROOM(context, pooled ? ad_driver.cuMemAllocFromPoolAsync(
                                                    data, bytes, context->pool, ad_stream_current())
                                              : ad_driver.cuMemAlloc(data, bytes));
    if (result == CUDA_SUCCESS)
        return AD_OK;
    char action[64];
    snprintf(action, sizeof action, "allocate %zu bytes", bytes);
    return ad_driver_status(result, action);
}

static ad_status allocate(size_t bytes, bool transient, void **data)
{
    *data = NULL;
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    const bool pooled = transient && context->pool;
    void *memory = NULL;
    AD_TRY(reserve(context, AD_MAX(bytes, 1), pooled, &memory));
    /* The wait lets the memory's first use be on another stream. */
    ad_status status = transient ? AD_OK : zero(memory, bytes);
    if (status == AD_OK && !transient)
        status = wait_for_stream();
    if (status == AD_OK)
        *data = memory;
    else
        ad_driver.cuMemFree(memory);
    return status;
}

static ad_status allocate_pinned(size_t bytes, void **data)
{
    *data = NULL;
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    void *memory = NULL;
    AD_TRY(ad_driver_status(ad_driver.cuMemHostAlloc(&memory, AD_MAX(bytes, 1), 0),
                            "pin host memory"));
    *data = memory;
    return AD_OK;
}

static void release_pinned(void *data, size_t bytes)
{
    (void)bytes;
    ad_context *context;
    if (ad_context_enter(&context) == AD_OK)
        ad_driver.cuMemFreeHost(data);
}

/* The driver tells the direction from the addresses. */
static ad_status copy(void *destination, const void *source, size_t bytes)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    if (bytes == 0)
        return AD_OK;
    return ad_driver_status(
        ad_driver.cuMemcpyAsync(destination, source, bytes, ad_stream_current()), "copy memory");
}

static ad_status copy_and_wait(void *destination, const void *source, size_t bytes)
{
    AD_TRY(copy(destination, source, bytes));
    return wait_for_stream();
}

void *ad_staging_take(void)
{
    ad_context *context;
    if (ad_context_enter(&context) != AD_OK || !context->staging)
        return NULL;
    for (size_t i = 0; i < AD_STAGING_SLOTS; i++)
        if (!atomic_exchange(&context->staging_taken[i], true))
            return context->staging + i * AD_STAGING_BYTES;
    return NULL;
}

void ad_staging_return(void *memory)
{
    ad_context *context;
    if (memory && ad_context_enter(&context) == AD_OK)
        context->staging_taken[((char *)memory - context->staging) / AD_STAGING_BYTES] = false;
}

/* The GPU writes straight to page-locked memory, which spares a short result the
 * driver's slower path for ordinary memory. */
static ad_status to_host(void *host, const void *source, size_t bytes)
{
    void *staged = bytes > 0 && bytes <= AD_STAGING_BYTES ? ad_staging_take() : NULL;
    const ad_status status = copy_and_wait(staged ? staged : host, source, bytes);
    if (staged && status == AD_OK)
        memcpy(host, staged, bytes);
    ad_staging_return(staged);
    return status;
}

/* A program that uses the host alone may fence too, and must not start CUDA by it. */
static ad_status fence(void)
{
    if (!ad_driver_is_loaded() && (!ad_stream_current() || ad_driver_load() != AD_OK))
        return AD_OK;
    void *handle;
    if (ad_driver.cuCtxGetCurrent(&handle) == CUDA_SUCCESS && !handle && !ad_stream_current())
        return AD_OK;
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    return wait_for_stream();
}

static void drain(void)
{
    ad_context *context;
    if (ad_context_enter(&context) == AD_OK)
        ad_driver.cuCtxSynchronize();
}

const ad_memory ad_cuda_memory = {
    .describe = describe,
    .check_pointer = check_pointer,
    .allocate = allocate,
    .release = release,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
    .zero = zero,
    .copy = copy,
    .from_host = copy_and_wait,
    .to_host = to_host,
    .fence = fence,
    .drain = drain,
};
