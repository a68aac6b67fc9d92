/* The memory spaces, below the views. */
#include "view/memory.h"
#include "gpu/runtime/context.h"
#include "support.h"

#include <pthread.h>
#include <string.h>

/* Freed memory tends to come back, so the second round would see the first one's bytes. */
static void check_round_trips(const ad_memory *memory)
{
    const size_t sizes[] = {0, 1, 24, AD_STAGING_BYTES, AD_STAGING_BYTES + 1, (3 << 20) + 5};
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        const size_t bytes = sizes[i / 2];
        const double *pattern = uniform(bytes / sizeof(double) + 1, 1, 2);
        char *got = memset(zeroed(bytes + 1, 1), 'x', bytes + 1);
        void *lasting = NULL, *transient = NULL;
        OK(memory->allocate(bytes, false, &lasting));
        OK(memory->allocate(bytes, true, &transient));
        cr_expect(lasting && (uintptr_t)lasting % 64 == 0);
        cr_expect(transient && (uintptr_t)transient % 64 == 0);
        OK(memory->to_host(got, lasting, bytes));
        cr_expect_eq(memcmp(got, zeroed(bytes, 1), bytes), 0, "%zu new bytes", bytes);
        OK(memory->from_host(transient, pattern, bytes));
        OK(memory->copy(lasting, transient, bytes));
        memory->release(transient, bytes, true);
        OK(memory->to_host(got, lasting, bytes));
        cr_expect_eq(memcmp(got, pattern, bytes), 0, "%zu copied bytes", bytes);
        cr_expect_eq(got[bytes], 'x');
        memory->release(lasting, bytes, false);
    }
}

TEST(gpu_memory, memory_starts_as_zeros_and_copies_are_exact_on_host)
{
    check_round_trips(&ad_host_memory);
}

TEST(gpu_memory, memory_starts_as_zeros_and_copies_are_exact_on_cuda)
{
    require_gpu();
    check_round_trips(&ad_cuda_memory);
}

TEST(gpu_memory, only_device_and_managed_memory_can_be_wrapped_on_cuda)
{
    require_gpu();
    const size_t bytes = 1000 * sizeof(double);
    void *device = NULL, *managed = NULL, *pooled = NULL, *locked = NULL;
    cr_assert_eq(ad_driver.cuMemAlloc(&device, bytes), 0);
    cr_assert_eq(DRIVER("cuMemAllocManaged", void **, size_t, unsigned)(&managed, bytes, 1), 0);
    cr_assert_eq(ad_driver.cuMemHostAlloc(&locked, bytes, 0), 0);
    OK(ad_cuda_memory.allocate(bytes, true, &pooled));
    double *accepted[] = {device, managed, pooled};
    for (size_t i = 0; i < COUNT(accepted); i++) {
        cr_expect_eq(ad_view_data(WRAP(accepted[i], NULL, AD_SHAPE(1000), .space = AD_CUDA)),
                     accepted[i]);
        WRAP(accepted[i] + 999, NULL, AD_SHAPE(1), .space = AD_CUDA);
    }

    ad_view *view = NULL;
    const ad_view_spec spec = {AD_SHAPE(1000), .space = AD_CUDA};
    FAILS(ad_view_wrap(&spec, filled(1000, 0), NULL, &view), AD_ERROR_ARGUMENT, "AD_HOST");
    FAILS(ad_view_wrap(&spec, locked, NULL, &view), AD_ERROR_ARGUMENT, "AD_HOST");
    FAILS(ad_view_wrap(&spec, device, filled(1000, 0), &view), AD_ERROR_ARGUMENT, "AD_HOST");
    FAILS(ad_view_wrap(&(ad_view_spec){AD_SHAPE(1 << 28), .space = AD_CUDA}, device, NULL, &view),
          AD_ERROR_ARGUMENT, "ends after");
    ad_cuda_memory.release(pooled, bytes, true);
    cr_expect(ad_driver.cuMemFree(device) == 0 && ad_driver.cuMemFree(managed) == 0);
    cr_expect_eq(DRIVER("cuMemFreeHost", void *)(locked), 0);
}

/* Returns the context that the thread is left with. */
static void *free_view(void *view)
{
    ad_view_free(view);
    void *context = view;
    ad_driver.cuCtxGetCurrent(&context);
    return context;
}

TEST(gpu_memory, a_thread_with_no_context_frees_a_view_on_cuda)
{
    require_gpu();
    ad_view *view = NULL;
    OK(ad_view_new(&(ad_view_spec){AD_SHAPE(1 << 20), .space = AD_CUDA}, &view));
    void *data = ad_view_data(view), *context = NULL;
    OK(ad_cuda_memory.check_pointer(data, 1));
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, free_view, view), 0);
    cr_assert_eq(pthread_join(thread, &context), 0);
    cr_expect_null(context);
    FAILS(ad_cuda_memory.check_pointer(data, 1), AD_ERROR_ARGUMENT, "not CUDA");
}

TEST(gpu_memory, running_out_of_memory_leaves_everything_usable_on_cuda)
{
    require_gpu();
    size_t available = 0, total = 0;
    cr_assert_eq(DRIVER("cuMemGetInfo_v2", size_t *, size_t *)(&available, &total), 0);
    void *data = NULL;
    for (int transient = 0; transient < 2; transient++) {
        /* The first reaches the driver, but the context itself has taken some. */
        FAILS(ad_cuda_memory.allocate(total, transient, &data), AD_ERROR_MEMORY, "GPU memory");
        FAILS(ad_cuda_memory.allocate(SIZE_MAX, transient, &data), AD_ERROR_MEMORY, "GPU memory");
        cr_expect_null(data);
    }

    /* The second fits only if the pool gives back what it kept of the first. */
    const size_t scratch = available / 10 * 4, lasting = available / 10 * 7;
    OK(ad_cuda_memory.allocate(scratch, true, &data));
    ad_cuda_memory.release(data, scratch, true);
    OK(ad_fence());
    OK(ad_cuda_memory.allocate(lasting, false, &data));
    ad_cuda_memory.release(data, lasting, false);
    check_round_trips(&ad_cuda_memory);
}
