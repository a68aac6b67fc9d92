/* When the pool of transient memory gives memory back, and in which context. */
#include "gpu/runtime/context.h"
#include "support.h"
#include "view/memory.h"

#include <pthread.h>

enum {
    MIB = 1 << 20,
    ITEMS = 8 * MIB, /* so a view has 64 MiB */
    STEPS = 8
};

static size_t pool_mib(int attribute)
{
    ad_context *context = NULL;
    uint64_t bytes = 0;
    OK(ad_context_enter(&context));
    cr_assert_eq(ad_driver.cuMemPoolGetAttribute(context->pool, attribute, &bytes), 0);
    return bytes / MIB;
}

static size_t reserved_mib(void)
{
    return pool_mib(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
}

static ad_real sine(const ad_real *x, void *user)
{
    (void)user;
    return ad_sin(x[0]);
}

typedef struct recording {
    ad_tape *tape;
    ad_view *views[2];
} recording;

/* Each step but the first two saves a view's values. */
static recording record_steps(void)
{
    recording r = {0};
    const ad_view_spec spec = {AD_SHAPE(ITEMS), .space = AD_CUDA, .adjoint = true};
    cr_assert_not_null(r.tape = ad_tape_new());
    OK(ad_view_new(&spec, &r.views[0]));
    OK(ad_view_new(&spec, &r.views[1]));
    OK(ad_tape_begin(r.tape));
    OK(ad_input_view(r.views[0]));
    for (int step = 0; step < STEPS; step++)
        OK(ad_view_map(r.views[1 - step % 2], &r.views[step % 2], 1, sine, NULL, NULL));
    OK(ad_tape_end(r.tape));
    cr_assert_geq(reserved_mib(), (size_t)(STEPS - 2) * 64);
    return r;
}

/* Returns the context that the thread is left with. */
static void *free_recording(void *given)
{
    recording *r = given;
    ad_tape_free(r->tape);
    ad_view_free(r->views[0]);
    ad_view_free(r->views[1]);
    void *context = given;
    ad_driver.cuCtxGetCurrent(&context);
    return context;
}

TEST(gpu_pool, a_new_recording_keeps_the_pool_and_a_freed_tape_gives_it_back_on_cuda)
{
    require_gpu();
    recording r = record_steps();
    const size_t full = reserved_mib();
    OK(ad_tape_begin(r.tape));
    OK(ad_tape_end(r.tape));
    OK(ad_fence());
    cr_expect_eq(reserved_mib(), full);
    free_recording(&r);
    cr_expect_leq(reserved_mib(), 64);

    /* The views outlive this tape, and each keeps 64 MiB that came from the pool. */
    r = record_steps();
    ad_tape_free(r.tape);
    cr_expect_leq(reserved_mib(), (size_t)3 * 64);
    r.tape = NULL;
    free_recording(&r);
}

TEST(gpu_pool, a_thread_with_no_context_frees_a_tape_and_gains_none_on_cuda)
{
    require_gpu();
    recording r = record_steps();
    OK(ad_fence());
    pthread_t thread;
    void *context = NULL;
    cr_assert_eq(pthread_create(&thread, NULL, free_recording, &r), 0);
    cr_assert_eq(pthread_join(thread, &context), 0);
    cr_expect_null(context);
    cr_expect_eq(pool_mib(CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 0);
    cr_expect_leq(reserved_mib(), 64);
}

TEST(gpu_pool, a_tape_is_freed_in_its_own_context_and_not_in_the_current_one_on_cuda)
{
    require_gpu();
    recording r = record_steps();
    void *other = NULL;
    cr_assert_eq(DRIVER("cuCtxCreate_v2", void **, unsigned, int)(&other, 0, 0), 0);
    cr_expect_eq(free_recording(&r), other);
    cr_expect_null(ad_context_current(), "the library started in the other context");
    cr_assert_eq(DRIVER("cuCtxDestroy_v2", void *)(other), 0);
    cr_expect_eq(pool_mib(CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 0);
    cr_expect_leq(reserved_mib(), 64);
}

TEST(gpu_pool, a_tape_may_outlive_its_context_on_cuda)
{
    require_gpu();
    void *own = NULL;
    cr_assert_eq(DRIVER("cuCtxCreate_v2", void **, unsigned, int)(&own, 0, 0), 0);
    recording r = record_steps();
    OK(ad_fence());
    cr_assert_eq(DRIVER("cuCtxDestroy_v2", void *)(own), 0);
    free_recording(&r);
    r = record_steps();
    free_recording(&r);
}

TEST(gpu_pool, a_freed_program_gives_back_the_scratch_of_its_batches_on_cuda)
{
    require_gpu();
    /* Long enough to be cut into kernels, between which values cross through scratch memory. */
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1);
    ad_real y = x;
    for (int i = 0; i < 300; i++)
        y = ad_mul(ad_sin(y), ad_add(x, y));
    OK(ad_tape_end(tape));
    ad_program *program = NULL;
    OK(ad_compile(tape, &(ad_span){&x, 1}, 1, &(ad_span){&y, 1}, 1,
                  &(ad_compile_options){.keep_unrolled = true}, &program));
    ad_view *rows = VIEW(NULL, AD_SHAPE(ITEMS, 1), .space = AD_CUDA, .adjoint = true);
    ad_view *results = VIEW(NULL, AD_SHAPE(ITEMS, 1), .space = AD_CUDA);
    OK(ad_batch_grad(program, &rows, 1, &results, 1, NULL));
    cr_assert_gt(reserved_mib(), 64);
    ad_program_free(program);
    cr_expect_leq(reserved_mib(), 64);
}

/* The driver documents this wait for cuMemFree only in passing. */
TEST(gpu_pool, a_drain_waits_for_a_non_blocking_stream_on_cuda)
{
    require_gpu();
    const char *source = counting_source(1);
    ad_cuda_kernel *kernel = NULL;
    void *stream = NULL;
    int64_t *out = ad_view_data(VIEW(NULL, AD_SHAPE(1), .type = AD_INT64, .space = AD_CUDA));
    OK(ad_cuda_kernels_load(&source, 1, &kernel));
    cr_assert_eq(ad_driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), 0);
    ad_stream_set(stream);
    OK(ad_cuda_kernel_launch(kernel, 1, 1, 0, &(counting_job){.out = out, .delay = 200000000}));
    ad_stream_set(NULL);
    ad_context_drain();
    cr_expect_eq(DRIVER("cuStreamQuery", void *)(stream), 0);
    ad_cuda_kernel_release(kernel);
    ad_driver.cuStreamDestroy(stream);
}
