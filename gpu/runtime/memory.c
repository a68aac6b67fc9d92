/* The CUDA memory space: the checks, copies and waits of ad_cuda_memory, whose contract is in
 * view/memory.h. Work is queued on the thread's stream. Allocation is in allocate.c. */
#include "view/memory.h"

#include "base/error.h"
#include "base/memory.h"
#include "gpu/runtime/allocate.h"
#include "gpu/runtime/capture.h"
#include "gpu/runtime/compile.h"
#include "gpu/runtime/context.h"

#include <stdio.h>
#include <string.h>

static ad_status describe(char *name, size_t size)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    AD_TRY(ad_compile_check(context->device.architecture, ad_driver.version));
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

static ad_status wait_for_stream(void)
{
    AD_TRY(ad_stream_check_wait());
    AD_RELAX_CAPTURE_MODE;
    return ad_driver_status(ad_driver.cuStreamSynchronize(ad_stream_current()),
                            "finish the queued work");
}

static ad_status zero(void *data, size_t bytes)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    if (bytes == 0)
        return AD_OK;
    AD_TRY(ad_stream_check_queue());
    return ad_driver_status(ad_driver.cuMemsetD8Async(data, 0, bytes, ad_stream_current()),
                            "zero memory");
}

/* Queues a copy in any direction, which the driver infers from the addresses. */
static ad_status copy(void *destination, const void *source, size_t bytes)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    if (bytes == 0)
        return AD_OK;
    AD_TRY(ad_stream_check_queue());
    AD_RELAX_CAPTURE_MODE;
    return ad_driver_status(
        ad_driver.cuMemcpyAsync(destination, source, bytes, ad_stream_current()), "copy memory");
}

static ad_status copy_and_wait(void *destination, const void *source, size_t bytes)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    /* A captured copy would use the host's memory long after this call. */
    AD_TRY(ad_stream_check_wait());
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

/* Returns a context that can use the memory, or NULL. The thread's own is preferred, and then the
 * memory's. Pooled memory belongs to no context, so any context of its GPU will do. */
static const ad_context *context_near(const void *data)
{
    unsigned managed = 0;
    int ordinal = 0,
        attributes[] = {CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    ad_driver.cuPointerGetAttributes(AD_LENGTH(attributes), attributes,
                                     (void *[]){&managed, &ordinal}, data);
    const ad_context *found = ad_context_current();
    if (found && (managed || found->ordinal == ordinal))
        return found;
    const void *handle = ad_pointer_attribute(data, CU_POINTER_ATTRIBUTE_CONTEXT);
    found = NULL;
    for (const ad_context *context = ad_context_first(); context; context = context->next) {
        const void *own = ad_context_handle(context);
        if (own && own == handle)
            return context;
        if (own && (managed || context->ordinal == ordinal))
            found = context;
    }
    return found;
}

static void run_on_owning_device(const void *data, void (*work)(void *), void *argument)
{
    AD_RELAX_CAPTURE_MODE;
    const ad_context *context = context_near(data);
    const bool can_stay =
        !context || (context == ad_context_current() && ad_stream_capture() == AD_NOT_CAPTURED);
    AD_SCOPED_CONTEXT void *pushed = can_stay ? NULL : ad_context_push(ad_context_handle(context));
    if (!pushed) {
        work(argument);
        return;
    }
    ad_context_drain(); /* since any stream may be writing the memory */
    void *const own_stream = ad_stream_set(context->stream);
    work(argument);
    ad_driver.cuStreamSynchronize(context->stream);
    ad_stream_set(own_stream);
}

const ad_memory ad_cuda_memory = {
    .describe = describe,
    .check_pointer = check_pointer,
    .allocate = ad_cuda_allocate,
    .release = ad_cuda_release,
    .allocate_pinned = ad_cuda_allocate_pinned,
    .release_pinned = ad_cuda_release_pinned,
    .zero = zero,
    .copy = copy,
    .from_host = copy_and_wait,
    .to_host = to_host,
    .fence = fence,
    .trim = ad_cuda_trim,
    .run_on_owning_device = run_on_owning_device,
};
