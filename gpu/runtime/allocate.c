/* Allocates and releases CUDA memory. Transient memory, such as a launch's scratch space, comes
 * from the context's pool in stream order, so it costs no wait. The rest comes from cuMemAlloc.
 * A release finds the context from the address, since the thread may have another one, or none. */
#include "gpu/runtime/allocate.h"

#include "base/error.h"
#include "gpu/runtime/capture.h"
#include "gpu/runtime/context.h"
#include "view/memory.h"

#include <stdio.h>

enum {
    /* What a pool may hold unused and not be trimmed: two of the driver's blocks. That spares small
     * problems the wait for the device, and the 2.5 ms per GiB that it takes to unmap and map
     * again. */
    KEPT_BYTES = 64 << 20
};

/* Takes memory from the pool or from cuMemAlloc, without initialising it. */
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

/* Zeroes memory and waits, so that its first use may be on any stream. It uses the context's own
 * stream, since the thread's may be being captured into a graph. */
static ad_status zero_now(const ad_context *context, void *data, size_t bytes)
{
    const char *const action = "zero memory";
    AD_TRY(ad_driver_status(ad_driver.cuMemsetD8Async(data, 0, bytes, context->stream), action));
    return ad_driver_status(ad_driver.cuStreamSynchronize(context->stream), action);
}

ad_status ad_cuda_allocate(size_t bytes, bool transient, void **data)
{
    *data = NULL;
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    AD_RELAX_CAPTURE_MODE;
    if (transient)
        AD_TRY(ad_stream_check_queue());
    void *memory = NULL;
    bytes = AD_MAX(bytes, 1);
    AD_TRY(reserve(context, bytes, transient && context->pool, &memory));
    const ad_status status = transient ? AD_OK : zero_now(context, memory, bytes);
    if (status == AD_OK)
        *data = memory;
    else
        ad_driver.cuMemFree(memory);
    return status;
}

/* Reads one of the pool's counts of bytes. It is 0 if there is no pool. */
static size_t pool_bytes(const ad_context *context, int attribute)
{
    uint64_t bytes = 0;
    if (context->pool)
        ad_driver.cuMemPoolGetAttribute(context->pool, attribute, &bytes);
    return bytes;
}

/* Releases pooled memory that any stream may still be using, and returns it to the device, as
 * cuMemFree does with other memory. */
static void release_pooled_now(const ad_context *owner, void *data, size_t bytes)
{
    AD_SCOPED_CONTEXT void *pushed = ad_context_push(ad_context_handle(owner));
    if (pushed) {
        /* cuMemFree would not wait, and the pool would go on counting the memory as used. */
        ad_context_drain();
        ad_driver.cuMemFreeAsync(data, owner->stream);
        ad_driver.cuStreamSynchronize(owner->stream);
    } else {
        ad_driver.cuMemFree(data);
    }
    const size_t reserved = pool_bytes(owner, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
    ad_driver.cuMemPoolTrimTo(owner->pool, reserved - AD_MIN(bytes, reserved));
}

void ad_cuda_release(void *data, size_t bytes, bool transient)
{
    AD_RELAX_CAPTURE_MODE;
    void *handle = ad_pointer_attribute(data, CU_POINTER_ATTRIBUTE_CONTEXT);
    const ad_context *owner =
        ad_context_of_pool(ad_pointer_attribute(data, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE));
    if (owner) {
        if (transient && owner == ad_context_current() && ad_stream_capture() == AD_NOT_CAPTURED)
            ad_driver.cuMemFreeAsync(data, ad_stream_current());
        else
            release_pooled_now(owner, data, bytes);
    } else if (handle) {
        AD_SCOPED_CONTEXT void *pushed = ad_context_push(handle);
        if (pushed)
            ad_driver.cuMemFree(data); /* which waits for every stream */
    } else if (transient && ad_context_current() && ad_stream_capture() == AD_CAPTURED) {
        /* What is allocated during a capture belongs to the graph, which must free it too. */
        ad_driver.cuMemFreeAsync(data, ad_stream_current());
    }
    /* Otherwise the memory went with its context. */
}

ad_status ad_cuda_allocate_pinned(size_t bytes, void **data)
{
    *data = NULL;
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    AD_RELAX_CAPTURE_MODE;
    void *memory = NULL;
    AD_TRY(ad_driver_status(ad_driver.cuMemHostAlloc(&memory, AD_MAX(bytes, 1), 0),
                            "pin host memory"));
    *data = memory;
    return AD_OK;
}

void ad_cuda_release_pinned(void *data, size_t bytes)
{
    (void)bytes;
    AD_RELAX_CAPTURE_MODE;
    AD_SCOPED_CONTEXT void *pushed =
        ad_context_push(ad_pointer_attribute(data, CU_POINTER_ATTRIBUTE_CONTEXT));
    if (pushed)
        ad_driver.cuMemFreeHost(data);
}

void ad_cuda_trim(void)
{
    for (const ad_context *context = ad_context_first(); context; context = context->next) {
        AD_RELAX_CAPTURE_MODE;
        if (pool_bytes(context, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) <=
            pool_bytes(context, CU_MEMPOOL_ATTR_USED_MEM_CURRENT) + KEPT_BYTES)
            continue;
        AD_SCOPED_CONTEXT void *pushed = ad_context_push(ad_context_handle(context));
        if (pushed)
            ad_context_trim(context);
    }
}
