/* Loading and launching kernels. */
#include "gpu/runtime/module.h"
#include "support.h"
#include "view/fingerprint_scan.h"
#include "view/memory.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCKS = 3,
    THREADS = 64,
    ITEMS = BLOCKS * THREADS,
    LONG_DELAY = 100000000 /* cycles: time enough for work out of order to overtake */
};

static int64_t *new_output(void)
{
    return ad_view_data(VIEW(NULL, AD_SHAPE(ITEMS), .space = AD_CUDA, .type = AD_INT64));
}

static ad_cuda_kernel *loaded(int number)
{
    const char *source = counting_source(number);
    ad_cuda_kernel *kernel = NULL;
    OK(ad_cuda_kernels_load(&source, 1, &kernel));
    return kernel;
}

static bool counts_from(int number, const int64_t *out)
{
    int64_t got[ITEMS] = {0};
    bool right = ad_cuda_memory.to_host(got, out, sizeof got) == AD_OK;
    for (int i = 0; i < ITEMS; i++)
        right = right && got[i] == number + i;
    return right;
}

static bool runs_as(int number, const ad_cuda_kernel *kernel, int64_t *out)
{
    return ad_cuda_kernel_launch(kernel, BLOCKS, THREADS, 0, &(counting_job){.out = out}) ==
               AD_OK &&
           counts_from(number, out);
}

static ad_context *current_context(void)
{
    ad_context *context = NULL;
    OK(ad_context_enter(&context));
    return context;
}

TEST(gpu_kernels, without_a_gpu_the_error_says_what_is_missing)
{
    ad_device device;
    if (ad_device_enter(&device) == AD_OK)
        cr_skip_test("there is a GPU");
    const char *source = counting_source(1);
    ad_cuda_kernel *kernel = (ad_cuda_kernel *)&device;
    FAILS(ad_cuda_kernels_load(&source, 1, &kernel), AD_ERROR_UNAVAILABLE, "CUDA driver");
    cr_expect_null(kernel);
    OK(ad_fence());
}

TEST(gpu_kernels, kernels_load_once_and_run_on_cuda)
{
    require_gpu();
    use_empty_cache();
    ad_device device;
    OK(ad_device_enter(&device));
    cr_expect(device.architecture >= 50 && device.multiprocessors > 0);
    cr_expect_gt(device.memory_bytes, 0);

    const int numbers[] = {7, 1000, 7, 50};
    const char *sources[4];
    ad_cuda_kernel *kernels[4];
    for (size_t i = 0; i < 4; i++)
        sources[i] = counting_source(numbers[i]);
    OK(ad_cuda_kernels_load(sources, 4, kernels));
    cr_expect_eq(kernels[0], kernels[2]);
    int64_t *out = new_output();
    for (size_t i = 0; i < 4; i++) {
        cr_expect(runs_as(numbers[i], kernels[i], out), "kernel %zu: %s", i, ad_last_error());
        ad_cuda_kernel_release(kernels[i]);
    }

    /* Had it been compiled again, the entry would be back. */
    const char *path = entry_of(sources[1], device.architecture);
    cr_assert_eq(unlink(path), 0);
    ad_cuda_kernel *kernel = loaded(1000);
    cr_expect_neq(access(path, F_OK), 0);

    const counting_job through_shared = {.out = out, .shared_word = 8192 - THREADS};
    OK(ad_cuda_kernel_launch(kernel, BLOCKS, THREADS, 8192 * sizeof(int64_t), &through_shared));
    cr_expect(counts_from(1000, out));
    ad_cuda_kernel_release(kernel);

    sources[3] = "this does not compile";
    FAILS(ad_cuda_kernels_load(sources, 4, kernels), AD_ERROR_DEVICE, "NVRTC");
    for (size_t i = 0; i < 4; i++)
        cr_expect_null(kernels[i]);
}

TEST(gpu_kernels, a_refused_launch_leaves_the_kernel_usable_on_cuda)
{
    require_gpu();
    ad_cuda_kernel *kernel = loaded(1);
    const counting_job job = {.out = new_output()};
    FAILS(ad_cuda_kernel_launch(kernel, 1, 4096, 0, &job), AD_ERROR_DEVICE, "launch");
    FAILS(ad_cuda_kernel_launch(kernel, 1, 1, 1 << 30, &job), AD_ERROR_DEVICE, "shared memory");
    cr_expect(runs_as(1, kernel, job.out));
    ad_cuda_kernel_release(kernel);
}

TEST(gpu_kernels, a_bad_entry_changes_no_result_on_cuda)
{
    require_gpu();
    use_empty_cache();
    const int architecture = current_context()->device.architecture;
    const char *sources[5], *paths[5];
    for (int i = 0; i < 5; i++) {
        sources[i] = counting_source(i);
        paths[i] = entry_of(sources[i], architecture);
    }
    OK(ad_cuda_kernels_compile(sources, 5, architecture));

    /* Entry 0 stays good. The last two have right checksums, so the driver must refuse them. */
    const ad_binary good = read_file(paths[0]), damaged = read_file(paths[1]);
    damaged.data[damaged.bytes / 2] ^= 1;
    write_file(paths[1], damaged);
    write_file(paths[2], good);
    plant_entry(sources[3], architecture, (ad_binary){good.data, good.bytes - sizeof(ad_hash)});
    plant_entry(sources[4], architecture, (ad_binary){formatted("no cubin"), 64});

    int64_t *out = new_output();
    for (int i = 0; i < 5; i++) {
        ad_cuda_kernel *kernel = loaded(i);
        cr_expect(runs_as(i, kernel, out), "entry %d", i);
        ad_cuda_kernel_release(kernel);
    }
    cr_expect_eq(read_file(paths[4]).bytes, good.bytes, "the refused entry was not replaced");
}

TEST(gpu_kernels, work_is_ordered_on_the_threads_stream_on_cuda)
{
    require_gpu();
    ad_cuda_kernel *kernel = loaded(5);
    const counting_job slow = {.out = new_output(), .delay = LONG_DELAY};
    int64_t *copy = new_output();
    void *stream = NULL; /* non-blocking: the default stream does not wait for it */
    cr_assert_eq(DRIVER("cuStreamCreate", void **, unsigned)(&stream, 1), 0);
    cr_expect_null(ad_stream_set(stream));

    /* The user's own copy, on that stream, comes after our launch. */
    OK(ad_cuda_kernel_launch(kernel, BLOCKS, THREADS, 0, &slow));
    cr_assert_eq(ad_driver.cuMemcpyAsync(copy, slow.out, sizeof(int64_t[ITEMS]), stream), 0);
    cr_expect(counts_from(5, copy));

    OK(ad_cuda_kernel_launch(kernel, BLOCKS, THREADS, 0, &slow));
    OK(ad_cuda_memory.zero(slow.out, sizeof(int64_t)));
    OK(ad_fence());
    cr_expect_eq(DRIVER("cuStreamQuery", void *)(stream), 0);
    int64_t first[2];
    OK(ad_cuda_memory.to_host(first, slow.out, sizeof first));
    cr_expect(first[0] == 0 && first[1] == 6);

    cr_expect_eq(ad_stream_set(NULL), stream);
    cr_expect_eq(DRIVER("cuStreamDestroy_v2", void *)(stream), 0);
    ad_cuda_kernel_release(kernel);
}

static bool is_in_memory(int number)
{
    ad_context *context = current_context();
    ad_cuda_kernel *kernel = ad_module_find(
        context, ad_compile_key(counting_source(number), context->device.architecture));
    ad_cuda_kernel_release(kernel);
    return kernel;
}

TEST(gpu_kernels, idle_kernels_are_unloaded_after_their_launches_on_cuda)
{
    require_gpu();
    enum {
        MANY = AD_MOST_IDLE_KERNELS + 1
    };
    const char *sources[MANY + 1];
    ad_cuda_kernel *kernels[MANY], *held = loaded(-1);
    for (int i = 0; i <= MANY; i++)
        sources[i] = counting_source(i);
    OK(ad_cuda_kernels_compile(sources, MANY + 1, current_context()->device.architecture));
    OK(ad_cuda_kernels_load(sources, MANY, kernels));
    const counting_job slow = {.out = new_output(), .delay = LONG_DELAY};
    OK(ad_cuda_kernel_launch(kernels[0], BLOCKS, THREADS, 0, &slow));
    for (int i = 0; i < MANY; i++)
        ad_cuda_kernel_release(kernels[i]);
    ad_cuda_kernel_release(loaded(MANY));

    cr_expect(counts_from(0, slow.out));
    cr_expect_not(is_in_memory(0));
    cr_expect(is_in_memory(MANY - 1));
    cr_expect(runs_as(-1, held, slow.out));
    ad_cuda_kernel_release(held);
}

typedef struct worker {
    pthread_t thread;
    const char *sources[2]; /* one that all workers share, and one of its own */
    int number, wrong;
    int64_t *out;
} worker;

static void *load_and_run(void *argument)
{
    worker *self = argument;
    for (int round = 0; round < 50; round++) {
        ad_cuda_kernel *kernels[2];
        self->wrong += ad_cuda_kernels_load(self->sources, 2, kernels) != AD_OK ||
                       !runs_as(-1, kernels[0], self->out) ||
                       !runs_as(self->number, kernels[1], self->out);
        ad_cuda_kernel_release(kernels[0]);
        ad_cuda_kernel_release(kernels[1]);
    }
    return NULL;
}

TEST(gpu_kernels, threads_that_have_no_context_share_kernels_on_cuda)
{
    require_gpu();
    use_empty_cache();
    worker workers[4];
    for (int i = 0; i < 4; i++)
        workers[i] = (worker){
            .sources = {counting_source(-1), counting_source(i)}, .number = i, .out = new_output()};
    for (int i = 0; i < 4; i++)
        cr_assert_eq(pthread_create(&workers[i].thread, NULL, load_and_run, &workers[i]), 0);
    for (int i = 0; i < 4; i++) {
        cr_assert_eq(pthread_join(workers[i].thread, NULL), 0);
        cr_expect_eq(workers[i].wrong, 0);
    }
}

TEST(gpu_kernels, a_users_own_context_gets_kernels_of_its_own_on_cuda)
{
    require_gpu();
    ad_cuda_kernel *in_primary = loaded(3);
    int64_t *out = new_output();
    const uint64_t primary = current_context()->device.id;
    void *context = NULL;
    cr_assert_eq(DRIVER("cuCtxCreate_v2", void **, unsigned, int)(&context, 0, 0), 0);
    cr_expect_neq(current_context()->device.id, primary);
    ad_cuda_kernel *in_own = loaded(3);
    ad_view *view = NULL;
    OK(ad_view_new(&(ad_view_spec){AD_SHAPE(ITEMS), .space = AD_CUDA}, &view));
    cr_expect(runs_as(3, in_own, ad_view_data(view)));
    FAILS(ad_cuda_kernel_launch(in_primary, 1, 1, 0, &(counting_job){.out = out}), AD_ERROR_STATE,
          "context");
    ad_view_free(view);

    cr_assert_eq(DRIVER("cuCtxDestroy_v2", void *)(context), 0);
    ad_cuda_kernel_release(in_own);
    cr_expect(runs_as(3, in_primary, out));
    ad_cuda_kernel_release(in_primary);
}

TEST(gpu_kernels, only_a_card_that_can_be_compiled_for_is_accepted_with_nvrtc)
{
    require_nvrtc();
    const int driver = ad_nvrtc.version;
    OK(ad_compile_check(75, driver));
    OK(ad_compile_check(90, driver));
    FAILS(ad_compile_check(70, driver), AD_ERROR_UNAVAILABLE, "compute capability 7.0");
    FAILS(ad_compile_check(990, driver), AD_ERROR_UNAVAILABLE, "cannot compile for sm_990");
    FAILS(ad_compile_check(90, driver - 1000), AD_ERROR_UNAVAILABLE, "update the driver");
}

TEST(gpu_kernels, the_space_of_a_card_that_cannot_be_compiled_for_is_unavailable_on_cuda)
{
    require_gpu();
    current_context()->device.architecture = 61;
    FAILS(ad_space_check(AD_CUDA), AD_ERROR_UNAVAILABLE, "compute capability 6.1");
}

TEST(gpu_kernels, the_kernel_that_takes_fingerprints_compiles_with_nvrtc)
{
    require_nvrtc();
    OK(ad_cuda_kernels_compile(&ad_cuda_scan_source, 1, 75));
}
