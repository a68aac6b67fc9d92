/* Threads without a recording that use the views and values of one that is open. */
#include "view/state/plain.h"

#include <pthread.h>

typedef struct job {
    operands o;
    ad_real result;
    double slope;
    ad_status status;
} job;

static void on_worker(void *(*work)(void *), job *e)
{
    pthread_t thread;
    cr_assert(pthread_create(&thread, NULL, work, e) == 0);
    cr_assert(pthread_join(thread, NULL) == 0);
}

static void *loop_over_views(void *context)
{
    job *e = context;
    e->status = ad_parallel_for(AD_BOX({0, 2}), square, &e->o, NULL);
    return NULL;
}

static void *copy_views(void *context)
{
    job *e = context;
    e->status = ad_deep_copy(e->o.out, e->o.in);
    return NULL;
}

static void *store_a_load(void *context)
{
    job *e = context;
    const ad_real x = ad_load(e->o.in, 1);
    e->status = ad_store(e->o.out, 1, ad_fma(x, ad_sin(x), 1));
    return NULL;
}

static void *store_an_active_scalar(void *context)
{
    job *e = context;
    e->status = ad_store(e->o.out, 1, ad_mul(2, e->o.s));
    return NULL;
}

static void *halve_the_sum(void *context)
{
    job *e = context;
    e->status = ad_view_sum(e->o.in, &e->result);
    e->result = ad_mul(0.5, e->result);
    return NULL;
}

TEST(view_workers, a_view_that_a_worker_computed_for_the_recording_is_refused)
{
    const ad_space space = AD_HOST;
    void *(*const works[])(void *) = {loop_over_views, copy_views, store_a_load,
                                      store_an_active_scalar};
    for (size_t k = 0; k < COUNT(works); k++) {
        ad_tape *tape = begun_tape();
        job e = {.o = {BLANK(2), ACTIVE(1, 2), .s = ad_input(3)}};
        on_worker(works[k], &e);
        cr_assert(e.status == (works[k] == store_an_active_scalar ? AD_ERROR_STALE : AD_OK));
        ad_view_sum(e.o.out, &e.result);
        FAILS(ad_tape_end(tape), AD_ERROR_STATE, "comes from another thread");

        OK(ad_tape_begin(tape));
        end_and_sweep(tape, total(e.o.out));
        ALL_SAME(adjoints_of(e.o.out), 1, 1);
    }
}

TEST(view_workers, a_workers_scalar_is_refused_by_that_recording_and_a_constant_to_others)
{
    const ad_space space = AD_HOST;
    job e = {.o.in = ACTIVE(2, 4)};
    ad_tape *tape = begun_tape();
    on_worker(halve_the_sum, &e);
    SAME(ad_value(e.result), 3);
    ad_add(ad_input(1), e.result);
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "comes from another thread");

    ad_view *plain = VIEW(NULL, AD_SHAPE(1));
    OK(ad_view_fill(plain, ad_add(e.result, 1)));
    ALL_SAME(values_of(plain), 4);
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(5), y = ad_fma(x, e.result, ad_mul(x, e.result));
    OK(ad_view_fill(plain, ad_mul(2, e.result)));
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 6);
}

static void *record_with_a_worker(void *context)
{
    job *e = context;
    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    on_worker(loop_over_views, e);
    ad_view_sum(e->o.out, &e->result);
    e->status = ad_tape_end(tape);
    ad_tape_free(tape);
    return NULL;
}

TEST(view_workers, a_worker_is_noticed_though_a_third_thread_made_the_views)
{
    const ad_space space = AD_HOST;
    job e = {.o = {BLANK(2), ACTIVE(1, 2)}};
    on_worker(record_with_a_worker, &e);
    cr_assert(e.status == AD_ERROR_STATE);
}

static void *compute_for_itself(void *context)
{
    job *e = context;
    halve_the_sum(e);
    loop_over_views(e);
    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    ad_real x = ad_input(5), sum;
    ad_view_sum(e->o.out, &sum);
    const ad_real y = ad_mul(x, ad_add(e->result, sum));
    ad_tape_end(tape);
    e->status = ad_grad(tape, y, &x, 1, &e->slope);
    ad_tape_free(tape);
    return NULL;
}

TEST(view_workers, a_thread_may_read_the_recordings_views_for_its_own_ends)
{
    const ad_space space = AD_HOST;
    job e = {.o = {BLANK(2), ACTIVE(2, 4)}};
    ad_tape *tape = begun_tape();
    const ad_real before = total(e.o.in);
    on_worker(compute_for_itself, &e);
    OK(e.status);
    SAME(e.slope, 3 + 20);
    end_and_sweep(tape, ad_add(before, total(e.o.in)));
    ALL_SAME(adjoints_of(e.o.in), 2, 2);
}

TEST(view_workers, a_worker_may_prepare_inputs_from_passive_views)
{
    const ad_space space = AD_HOST;
    job e = {.o = {BLANK(2), passive(ACTIVE(2, 4))}};
    ad_tape *tape = begun_tape();
    on_worker(loop_over_views, &e);
    on_worker(halve_the_sum, &e);
    end_and_sweep(tape, ad_mul(e.result, total(e.o.out)));
    ALL_SAME(adjoints_of(e.o.out), 3, 3);
}
