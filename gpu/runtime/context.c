/* Finds or creates the library's record of the thread's CUDA context, and chooses the device. */
#include "gpu/runtime/context.h"

#include "base/error.h"
#include "base/memory.h"
#include "gpu/runtime/capture.h"
#include "view/memory.h"

#include <adtape/view.h>
#include <pthread.h>

/* The list of all records. It only ever grows, at its head, so readers need no lock. */
static ad_context *_Atomic contexts;

/* Records are found by id and not by handle, since the driver may give a new context the handle of
 * a destroyed one. */
static ad_context *find_context(uint64_t id)
{
    ad_context *context = contexts;
    while (context && context->device.id != id)
        context = context->next;
    return context;
}

static ad_status query_device(ad_context *context, int *has_pools)
{
    const char *const action = "describe the GPU";
    ad_device *device = &context->device;
    int major = 0, minor = 0;
    const struct {
        int attribute, *value;
    } queries[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &device->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, has_pools},
    };
    AD_TRY(ad_driver_status(ad_driver.cuCtxGetDevice(&context->ordinal), action));
    for (size_t i = 0; i < AD_LENGTH(queries); i++)
        AD_TRY(ad_driver_status(ad_driver.cuDeviceGetAttribute(
                                    queries[i].value, queries[i].attribute, context->ordinal),
                                action));
    device->architecture = 10 * major + minor;
    return ad_driver_status(ad_driver.cuDeviceTotalMem(&device->memory_bytes, context->ordinal),
                            action);
}

/* By default a pool gives its unused memory back at each wait, and maps it again for the next
 * batch. This one keeps up to half of the device's memory, and is trimmed when a tape or a program
 * is freed. It is not the device's default pool, so the setting does not affect the application. */
static void create_pool(ad_context *context)
{
    const ad_pool_properties properties = {.allocation_type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                           .location_type = CU_MEM_LOCATION_TYPE_DEVICE,
                                           .location_id = context->ordinal};
    uint64_t kept_bytes = context->device.memory_bytes / 2;
    if (ad_driver.cuMemPoolCreate(&context->pool, &properties) == CUDA_SUCCESS)
        ad_driver.cuMemPoolSetAttribute(context->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                        &kept_bytes);
    else
        context->pool = NULL;
}

static ad_status add_context(uint64_t id)
{
    const char *const action = "start on the GPU";
    AD_RELAX_CAPTURE_MODE;
    ad_context found = {
        .device.id = id, .kernels.capacity = AD_MOST_IDLE_KERNELS, .next = contexts};
    int has_pools = 0;
    AD_TRY(query_device(&found, &has_pools));
    ad_context *context = malloc(sizeof *context);
    if (!context)
        return ad_fail_memory();
    *context = found;
    int result = ad_driver.cuMemAlloc(&context->anchor, 1);
    if (result == CUDA_SUCCESS)
        result = ad_driver.cuStreamCreate(&context->stream, CU_STREAM_NON_BLOCKING);
    if (result != CUDA_SUCCESS) {
        ad_driver.cuMemFree(context->anchor);
        free(context);
        return ad_driver_status(result, action);
    }
    if (has_pools)
        create_pool(context);
    void *staging;
    if (ad_driver.cuMemHostAlloc(&staging, (size_t)AD_STAGING_SLOTS * AD_STAGING_BYTES, 0) ==
        CUDA_SUCCESS)
        context->staging = staging;
    contexts = context;
    return AD_OK;
}

/* The primary context is the one that CUDA's runtime uses. It is never released,
 * since our memory and kernels may be in use until the process ends. */
static ad_status bind_primary(int ordinal, void **handle)
{
    const char *const action = "start on the GPU";
    int device;
    AD_TRY(ad_driver_status(ad_driver.cuDeviceGet(&device, ordinal), action));
    AD_TRY(ad_driver_status(ad_driver.cuDevicePrimaryCtxRetain(handle, device), action));
    return ad_driver_status(ad_driver.cuCtxSetCurrent(*handle), action);
}

ad_status ad_device_count(int *count)
{
    if (!count)
        return ad_fail_null("count");
    *count = 0;
    AD_TRY(ad_driver_load());
    return ad_driver_status(ad_driver.cuDeviceGetCount(count), "count the GPUs");
}

ad_status ad_device_select(int index)
{
    int count;
    void *handle;
    AD_TRY(ad_device_count(&count));
    if (index < 0 || index >= count)
        return ad_fail(AD_ERROR_ARGUMENT, "there is no GPU %d; choose one from 0 to %d", index,
                       count - 1);
    return bind_primary(index, &handle);
}

ad_status ad_context_enter(ad_context **context)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *const action = "use the thread's context";
    AD_TRY(ad_driver_load());
    void *handle;
    AD_TRY(ad_driver_status(ad_driver.cuCtxGetCurrent(&handle), action));
    if (!handle)
        AD_TRY(bind_primary(0, &handle));
    unsigned long long id;
    AD_TRY(ad_driver_status(ad_driver.cuCtxGetId(handle, &id), action));
    *context = find_context(id);
    if (*context)
        return AD_OK;
    pthread_mutex_lock(&lock);
    const ad_status status = find_context(id) ? AD_OK : add_context(id);
    pthread_mutex_unlock(&lock);
    *context = find_context(id);
    return status;
}

ad_status ad_device_enter(ad_device *device)
{
    ad_context *context;
    AD_TRY(ad_context_enter(&context));
    *device = context->device;
    return AD_OK;
}

ad_status ad_device_use(uint64_t id)
{
    AD_RELAX_CAPTURE_MODE;
    const ad_context *context = find_context(id);
    void *handle = context ? ad_context_handle(context) : NULL;
    if (!handle)
        return ad_fail(AD_ERROR_STATE, "the CUDA context has been destroyed; make new programs");
    return ad_driver_status(ad_driver.cuCtxSetCurrent(handle), "use the caller's context");
}

static ad_context *context_of_handle(void *handle)
{
    unsigned long long id;
    return handle && ad_driver.cuCtxGetId(handle, &id) == CUDA_SUCCESS ? find_context(id) : NULL;
}

ad_context *ad_context_current(void)
{
    void *handle = NULL;
    ad_driver.cuCtxGetCurrent(&handle);
    return context_of_handle(handle);
}

const ad_context *ad_context_first(void)
{
    return contexts;
}

const ad_context *ad_context_of_pool(const void *pool)
{
    const ad_context *context = pool ? contexts : NULL;
    while (context && context->pool != pool)
        context = context->next;
    return context;
}

/* A stored handle would dangle once its context was destroyed, so the driver is asked which context
 * owns the anchor. After the destruction, that address belongs to no context or to another one. */
void *ad_context_handle(const ad_context *context)
{
    void *handle = ad_pointer_attribute(context->anchor, CU_POINTER_ATTRIBUTE_CONTEXT);
    return context_of_handle(handle) == context ? handle : NULL;
}

void *ad_context_push(void *handle)
{
    return handle && ad_driver.cuCtxPushCurrent(handle) == CUDA_SUCCESS ? handle : NULL;
}

void ad_context_pop(void **pushed)
{
    if (*pushed)
        ad_driver.cuCtxPopCurrent(pushed);
}

/* cuCtxSynchronize would invalidate every capture in the context. cuMemFree waits for the same
 * work and leaves captures alone, so a byte is allocated only to be freed. It comes from the block
 * that the anchor keeps mapped, which makes that cheap. */
void ad_context_drain(void)
{
    AD_RELAX_CAPTURE_MODE;
    void *byte;
    if (ad_driver.cuMemAlloc(&byte, 1) == CUDA_SUCCESS)
        ad_driver.cuMemFree(byte);
}

bool ad_context_trim(const ad_context *context)
{
    if (!context->pool)
        return false;
    AD_RELAX_CAPTURE_MODE;
    /* Memory can go only once the host has waited for the stream that released it. */
    if (ad_stream_capture() == AD_NOT_CAPTURED)
        ad_driver.cuStreamSynchronize(ad_stream_current());
    ad_context_drain();
    return ad_driver.cuMemPoolTrimTo(context->pool, 0) == CUDA_SUCCESS;
}
