/* The library beside a stream capture of the program's own. */
#include "backend/jit.h"
#include "gpu/runtime/context.h"
#include "ir/builder.h"
#include "ir/integers.h"
#include "support.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    ITEMS = 1000,
    STREAM_BLOCKING = 0,
    CAPTURE_ACTIVE = 1,
    CAPTURE_MODE_GLOBAL = 0 /* the strictest, and the default of every framework */
};

/* Where a view is freed. */
enum {
    ON_THE_DEFAULT_STREAM,
    ON_THE_CAPTURED_STREAM,
    ON_ANOTHER_THREAD,
    PLACES
};

/* A capture whose graph sets one byte to 7. */
typedef struct capture {
    void *stream;
    ad_view *marked;
} capture;

static capture begin_capture(unsigned stream_flags)
{
    capture c = {.marked = VIEW(NULL, AD_SHAPE(1), .type = AD_INT32, .space = AD_CUDA)};
    void *byte = ad_view_data(c.marked);
    cr_assert_eq(ad_driver.cuStreamCreate(&c.stream, stream_flags), 0);
    cr_assert_eq(DRIVER("cuStreamBeginCapture_v2", void *, int)(c.stream, CAPTURE_MODE_GLOBAL), 0);
    cr_assert_eq(ad_driver.cuMemsetD8Async(byte, 7, 1, c.stream), 0);
    return c;
}

static bool is_valid(capture c)
{
    int status = 0;
    return ad_driver.cuStreamIsCapturing(c.stream, &status) == 0 && status == CAPTURE_ACTIVE;
}

static void end_and_launch(capture c)
{
    void *graph = NULL, *instance = NULL;
    ad_stream_set(NULL);
    cr_assert_eq(DRIVER("cuStreamEndCapture", void *, void **)(c.stream, &graph), 0,
                 "the capture was invalidated");
    cr_assert_eq(
        DRIVER("cuGraphInstantiateWithFlags", void **, void *, uint64_t)(&instance, graph, 0), 0);
    cr_assert_eq(DRIVER("cuGraphLaunch", void *, void *)(instance, c.stream), 0);
    cr_assert_eq(ad_driver.cuStreamSynchronize(c.stream), 0);
    cr_expect_eq(*(int32_t *)values_of(c.marked), 7);
    DRIVER("cuGraphExecDestroy", void *)(instance);
    DRIVER("cuGraphDestroy", void *)(graph);
    ad_driver.cuStreamDestroy(c.stream);
}

static ad_real square(const ad_real *x, void *user)
{
    (void)user;
    return ad_mul(x[0], x[0]);
}

/* A view, and a tape that has saved its values, so both hold pooled memory. */
typedef struct recording {
    ad_tape *tape;
    ad_view *view;
    ad_real sum;
} recording;

static recording record_squares(void)
{
    recording r = {0};
    cr_assert_not_null(r.tape = ad_tape_new());
    OK(ad_view_new(&(ad_view_spec){AD_SHAPE(ITEMS), .space = AD_CUDA, .adjoint = true}, &r.view));
    ad_view *x = VIEW(filled(ITEMS, 3), AD_SHAPE(ITEMS), .space = AD_CUDA, .adjoint = true);
    OK(ad_tape_begin(r.tape));
    OK(ad_input_view(x));
    OK(ad_view_map(r.view, &x, 1, square, NULL, NULL));
    OK(ad_view_dot(r.view, r.view, &r.sum));
    OK(ad_view_fill(r.view, 0));
    OK(ad_tape_end(r.tape));
    return r;
}

static void *free_recording(void *given)
{
    recording *r = given;
    ad_view_free(r->view);
    ad_tape_free(r->tape);
    return NULL;
}

TEST(gpu_capture, making_and_freeing_leave_a_capture_valid_on_cuda)
{
    require_gpu();
    for (unsigned flags = STREAM_BLOCKING; flags <= CU_STREAM_NON_BLOCKING; flags++)
        for (int place = 0; place < PLACES; place++) {
            recording r = record_squares();
            const capture c = begin_capture(flags);
            ad_stream_set(place == ON_THE_CAPTURED_STREAM ? c.stream : NULL);
            ad_view *made = VIEW(NULL, AD_SHAPE(ITEMS), .space = AD_CUDA);
            cr_assert(is_valid(c), "after allocating, with flags %u in place %d", flags, place);
            if (place == ON_ANOTHER_THREAD) {
                pthread_t thread;
                cr_assert_eq(pthread_create(&thread, NULL, free_recording, &r), 0);
                cr_assert_eq(pthread_join(thread, NULL), 0);
            } else {
                free_recording(&r);
            }
            cr_assert(is_valid(c), "after freeing, with flags %u in place %d", flags, place);
            end_and_launch(c);
            ALL_NEAR(values_of(made), filled(ITEMS, 0), ITEMS, 0);
        }
}

TEST(gpu_capture, a_gradient_on_another_stream_leaves_a_capture_valid_on_cuda)
{
    require_gpu();
    use_empty_cache(); /* so that kernels are compiled and loaded during the capture too */
    const capture c = begin_capture(STREAM_BLOCKING);
    void *own = NULL;
    cr_assert_eq(ad_driver.cuStreamCreate(&own, CU_STREAM_NON_BLOCKING), 0);
    ad_stream_set(own);
    ad_view *x = VIEW(filled(ITEMS, 3), AD_SHAPE(ITEMS), .space = AD_CUDA, .adjoint = true);
    ad_tape *tape = begun_tape();
    ad_real sum;
    OK(ad_input_view(x));
    OK(ad_view_dot(x, x, &sum));
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, sum, NULL, 0, NULL));
    ALL_NEAR(adjoints_of(x), filled(ITEMS, 6), ITEMS, 0);
    end_and_launch(c);
    ad_driver.cuStreamDestroy(own);
}

/* Returns the context that the thread is left with. */
static void *free_view(void *view)
{
    ad_view_free(view);
    void *context = view;
    ad_driver.cuCtxGetCurrent(&context);
    return context;
}

TEST(gpu_capture, a_wrapped_view_that_is_freed_during_a_capture_is_saved_for_its_tape_on_cuda)
{
    require_gpu();
    for (int place = 0; place < PLACES; place++) {
        ad_view *memory = VIEW(filled(ITEMS, 3), AD_SHAPE(ITEMS), .space = AD_CUDA), *weights;
        ad_view *x = VIEW(filled(ITEMS, 1), AD_SHAPE(ITEMS), .space = AD_CUDA, .adjoint = true);
        OK(ad_view_wrap(&(ad_view_spec){AD_SHAPE(ITEMS), .space = AD_CUDA, .stable = true},
                        ad_view_data(memory), NULL, &weights));
        ad_tape *tape = begun_tape();
        ad_real sum;
        OK(ad_input_view(x));
        OK(ad_view_dot(x, weights, &sum));
        OK(ad_tape_end(tape));

        const capture c = begin_capture(STREAM_BLOCKING);
        ad_stream_set(place == ON_THE_CAPTURED_STREAM ? c.stream : NULL);
        if (place == ON_ANOTHER_THREAD) {
            pthread_t thread;
            void *context = NULL;
            cr_assert_eq(pthread_create(&thread, NULL, free_view, weights), 0);
            cr_assert_eq(pthread_join(thread, &context), 0);
            cr_expect_null(context);
        } else {
            ad_view_free(weights);
        }
        end_and_launch(c);

        OK(ad_view_fill(memory, 0));
        OK(ad_grad(tape, sum, NULL, 0, NULL));
        ALL_NEAR(adjoints_of(x), filled(ITEMS, 3), ITEMS, 0);
    }
}

TEST(gpu_capture, linear_algebra_on_another_stream_leaves_a_capture_valid_on_cuda)
{
    require_gpu();
    const capture c = begin_capture(STREAM_BLOCKING);
    void *own = NULL;
    cr_assert_eq(ad_driver.cuStreamCreate(&own, CU_STREAM_NON_BLOCKING), 0);
    ad_stream_set(own);
    ad_view *a = VIEW(DOUBLES(2, 1, 1, 3), AD_SHAPE(2, 2), .space = AD_CUDA);
    ad_view *b = VIEW(DOUBLES(4, 7), AD_SHAPE(2), .space = AD_CUDA);
    ad_view *solved = VIEW(NULL, AD_SHAPE(2), .space = AD_CUDA);
    OK(ad_solve(solved, a, b, NULL));
    ALL_NEAR(values_of(solved), DOUBLES(1, 2), 2, 1e-14);
    end_and_launch(c);
    ad_driver.cuStreamDestroy(own);
}

TEST(gpu_capture, what_would_invalidate_a_capture_is_refused_on_cuda)
{
    require_gpu();
    ad_view *x = VIEW(filled(ITEMS, 3), AD_SHAPE(ITEMS), .space = AD_CUDA);
    ad_view *host = VIEW(NULL, AD_SHAPE(ITEMS));
    ad_real sum;
    const capture c = begin_capture(STREAM_BLOCKING);
    FAILS(ad_view_fill(x, 1), AD_ERROR_STATE, "default stream");
    FAILS(ad_fence(), AD_ERROR_STATE, "default stream");
    ad_stream_set(c.stream);
    FAILS(ad_fence(), AD_ERROR_STATE, "being captured");
    FAILS(ad_view_sum(x, &sum), AD_ERROR_STATE, "being captured");
    FAILS(ad_deep_copy(host, x), AD_ERROR_STATE, "being captured");
    end_and_launch(c);
    ALL_NEAR(values_of(x), filled(ITEMS, 3), ITEMS, 0);
}

TEST(gpu_capture, loops_on_the_captured_stream_join_the_graph_on_cuda)
{
    require_gpu();
    ad_view *x = VIEW(filled(ITEMS, 3), AD_SHAPE(ITEMS), .space = AD_CUDA);
    ad_view *y = VIEW(NULL, AD_SHAPE(ITEMS), .space = AD_CUDA);
    const capture c = begin_capture(CU_STREAM_NON_BLOCKING);
    ad_stream_set(c.stream);
    OK(ad_view_map(y, &x, 1, square, NULL, NULL));
    OK(ad_view_prefix_sum(y, y, 0, NULL)); /* which needs temporaries */
    end_and_launch(c);
    const double *sums = values_of(y);
    for (int i = 0; i < ITEMS; i++)
        SAME(sums[i], 9 * (i + 1));
}

TEST(gpu_capture, a_graph_can_run_interpreted_code_that_has_been_freed_on_cuda)
{
    require_gpu();
    cr_assert_eq(setenv("ADTAPE_COMPILE", "never", 1), 0);
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.rank = 1;
    const uint32_t port = ad_builder_add_port(&builder, (ad_port){.width = 1});
    const ad_ref index = ad_emit_to_real(&builder, ad_emit(&builder, (ad_instr){.kind = AD_INDEX}));
    ad_emit(&builder, (ad_instr){.kind = AD_STORE, .args = {index}, .port = port});
    ad_jit jit;
    OK(ad_jit_start(&jit, &ad_cuda_executor, &builder.ir));
    ad_view *indices = VIEW(NULL, AD_SHAPE(ITEMS), .space = AD_CUDA);
    const ad_place place = {.data = ad_view_data(indices), .strides = {1}};

    const capture c = begin_capture(CU_STREAM_NON_BLOCKING);
    ad_stream_set(c.stream);
    OK(ad_jit_run(&jit, &(ad_launch){.extents = {ITEMS}, .places = &place}));
    ad_stream_set(NULL);
    ad_jit_free(&jit);
    /* If the bytecode had been freed, this would take its memory and zero it. */
    (void)VIEW(NULL, AD_SHAPE(8), .space = AD_CUDA);
    end_and_launch(c);
    SAME(((const double *)values_of(indices))[ITEMS - 1], ITEMS - 1);
}
