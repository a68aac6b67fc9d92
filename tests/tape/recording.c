/* The life of a recording: nesting, stale values and calls at the wrong time. */
#include "support/check.h"

#include <pthread.h>

static ad_real input_of_an_earlier_recording(ad_tape *tape)
{
    OK(ad_tape_begin(tape));
    const ad_real old = ad_input(7);
    OK(ad_tape_end(tape));
    return old;
}

/* Each way in which an operand can reach the tape. False past the last. */
static bool use_operand(int way, ad_real bad, ad_real good)
{
    const ad_real pair[] = {good, bad}, goods[] = {good, good};
    switch (way) {
    case 0:
        return ad_add(bad, good), true;
    case 1:
        return ad_mul(good, bad), true;
    case 2:
        return (ad_div)(ad_const(1), bad), true;
    case 3:
        return ad_sin(bad), true;
    case 4:
        return ad_fma(good, good, bad), true;
    case 5:
        return ad_select(ad_gt(good, 0), good, bad), true;
    case 6:
        return ad_is_lt(bad, good), true;
    case 7:
        return ad_sum(pair, 2), true;
    case 8:
        return ad_rule(good, goods, pair, 2), true;
    case 9:
        return ad_stop_gradient(bad), true;
    case 10:
        return ad_powi(bad, 0), true;
    default:
        return false;
    }
}

static void check_every_use_is_stale(ad_tape *tape, ad_real bad)
{
    OK(ad_tape_begin(tape));
    for (int way = 0; use_operand(way, bad, ad_input(1)); way++) {
        FAILS(ad_tape_end(tape), AD_ERROR_STALE, "recording");
        OK(ad_tape_begin(tape));
    }
    OK(ad_tape_end(tape));
}

TEST(tape_recording, a_value_from_before_the_last_begin_is_stale_but_readable)
{
    ad_tape *tape = new_tape();
    const ad_real old = input_of_an_earlier_recording(tape);
    check_every_use_is_stale(tape, old);
    SAME(ad_value(old), 7);
}

static void *record_an_input(void *result)
{
    ad_tape *tape = ad_tape_new();
    ad_tape_begin(tape);
    *(ad_real *)result = ad_input(7);
    ad_tape_end(tape);
    ad_tape_free(tape);
    return NULL;
}

TEST(tape_recording, a_value_from_another_thread_is_stale)
{
    ad_tape *tape = begun_tape();
    const ad_real mine = ad_input(1);
    ad_real theirs = {0};
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, record_an_input, &theirs), 0);
    cr_assert_eq(pthread_join(thread, NULL), 0);
    ad_add(mine, theirs);
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "thread");
    check_every_use_is_stale(tape, theirs);
}

TEST(tape_recording, sweeps_refuse_stale_results_and_variables)
{
    ad_tape *tape = new_tape();
    const ad_real old = input_of_an_earlier_recording(tape);
    const ad_real x = input_of_an_earlier_recording(tape);
    const ad_real foreign = input_of_an_earlier_recording(new_tape());
    double g[5] = {0};
    FAILS(ad_grad(tape, old, &x, 1, &g[0]), AD_ERROR_STALE, "recording");
    FAILS(ad_grad(tape, x, &old, 1, &g[1]), AD_ERROR_STALE, "recording");
    FAILS(ad_vjp(tape, &foreign, DOUBLES(1), 1, &x, 1, 1, &g[2]), AD_ERROR_STALE, "recording");
    const ad_real rows[] = {x, old};
    FAILS(ad_jacobian(tape, rows, 2, &x, 1, &g[3]), AD_ERROR_STALE, "recording");
    ALL_SAME(g, NAN, NAN, NAN, NAN, NAN);
}

TEST(tape_recording, the_first_error_is_kept_and_no_gradient_is_given)
{
    ad_tape *tape = new_tape();
    const ad_real old = input_of_an_earlier_recording(tape);
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(2), y = ad_mul(x, x);
    ad_add(y, old);
    ad_sum(NULL, 3);
    SAME(ad_peek(ad_mul(y, 3)), 12);
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "recording");
    double gradient = 0;
    FAILS(ad_grad(tape, y, &x, 1, &gradient), AD_ERROR_STALE, "recording");
    SAME(gradient, NAN);
}

TEST(tape_recording, recordings_nest_and_the_outer_one_goes_on)
{
    ad_tape *outer = begun_tape();
    const ad_real x = ad_input(3), square = ad_mul(x, x);
    ad_tape *inner = begun_tape();
    const ad_real u = ad_input(5), v = ad_mul(u, u);
    FAILS(ad_tape_end(outer), AD_ERROR_STATE, "");
    OK(ad_tape_end(inner));
    const ad_real y = ad_mul(square, slope(inner, v, u));
    OK(ad_tape_end(outer));
    SAME(slope(outer, y, x), 60);
}

TEST(tape_recording, nested_recordings_share_no_values)
{
    ad_tape *outer = begun_tape(), *inner = new_tape();
    const ad_real x = ad_input(3);
    check_every_use_is_stale(inner, x);
    OK(ad_tape_end(outer));
    OK(ad_tape_begin(outer));
    ad_neg(input_of_an_earlier_recording(inner));
    FAILS(ad_tape_end(outer), AD_ERROR_STALE, "recording");
}

TEST(tape_recording, freeing_an_open_tape_returns_to_the_outer_recording)
{
    ad_tape *outer = begun_tape(), *inner = ad_tape_new();
    const ad_real x = ad_input(3);
    OK(ad_tape_begin(inner));
    ad_input(1);
    ad_tape_free(inner);
    const ad_real y = ad_mul(x, x);
    OK(ad_tape_end(outer));
    SAME(slope(outer, y, x), 6);
}

TEST(tape_recording, freeing_an_outer_tape_leaves_the_inner_recording_open)
{
    ad_tape *outer = ad_tape_new();
    OK(ad_tape_begin(outer));
    ad_tape *inner = begun_tape();
    const ad_real x = ad_input(3);
    ad_tape_free(outer);
    const ad_real y = ad_mul(x, x);
    OK(ad_tape_end(inner));
    SAME(slope(inner, y, x), 6);
    ad_real late;
    FAILS(ad_inputs(&late, DOUBLES(1), 1), AD_ERROR_STATE, "ad_tape_begin");
}

TEST(tape_recording, an_input_without_a_tape_is_an_error_and_so_is_its_use)
{
    const ad_real unrecorded = ad_input(2);
    CONTAINS(ad_last_error(), "ad_tape_begin");
    ad_tape *tape = begun_tape();
    ad_mul(ad_input(1), unrecorded);
    cr_expect_neq(ad_tape_end(tape), AD_OK);
}

TEST(tape_recording, a_result_computed_after_the_end_has_no_gradient)
{
    ad_tape *tape = new_tape();
    const ad_real x = input_of_an_earlier_recording(tape), late = ad_mul(x, x);
    double gradient = 0;
    SAME(ad_value(late), 49);
    cr_expect_neq(ad_grad(tape, late, &x, 1, &gradient), AD_OK);
    SAME(gradient, NAN);
}

TEST(tape_recording, calls_at_the_wrong_time_are_refused)
{
    ad_tape *tape = new_tape();
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "");
    const ad_real x = input_of_an_earlier_recording(tape);
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "");
    SAME(slope(tape, x, x), 1);
}

TEST(tape_recording, null_arguments_are_refused)
{
    ad_real x;
    ad_tape_free(NULL);
    FAILS(ad_tape_begin(NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_tape_end(NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_tape_set_limits(NULL, 0, 0), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_consts(NULL, DOUBLES(1), 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_consts(&x, NULL, 1), AD_ERROR_ARGUMENT, "NULL");
    begun_tape();
    FAILS(ad_inputs(NULL, DOUBLES(1), 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_inputs(&x, NULL, 1), AD_ERROR_ARGUMENT, "NULL");
}

static int begin_and_free(const ad_user_call *call)
{
    FAILS(ad_tape_begin(call->user), AD_ERROR_STATE, "callback");
    ad_tape_free(call->user);
    return 0;
}

static int pull_nothing(const ad_user_call *call)
{
    (void)call;
    return 0;
}

TEST(tape_recording, a_callback_can_neither_begin_nor_free_the_tape_around_it)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3);
    const ad_user_kernel_spec spec = {
        .name = "meddler", .forward = begin_and_free, .pullback = pull_nothing, .user = tape};
    OK(ad_user_kernel(&spec, AD_USER_VIEWS({VIEW(NULL, AD_SHAPE(1)), AD_READS}), NULL, 0, NULL, 0));
    const ad_real y = ad_mul(x, x);
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 6);
}

static void *begin_and_exit(void *tape)
{
    return ad_tape_begin(tape) == AD_OK ? tape : NULL;
}

/* The second thread is likely to get the stack, and so the addresses, of the first. */
TEST(tape_recording, a_tape_left_open_by_a_thread_that_exited_is_refused)
{
    static ad_tape *volatile lost; /* it cannot be freed, so it stays reachable */
    lost = ad_tape_new();
    for (int k = 0; k < 2; k++) {
        pthread_t thread;
        void *begun;
        cr_assert_eq(pthread_create(&thread, NULL, begin_and_exit, lost), 0);
        cr_assert_eq(pthread_join(thread, &begun), 0);
        cr_expect_eq(begun != NULL, k == 0);
    }
}

TEST(tape_recording, the_first_reason_given_for_failing_is_the_recordings_error)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3);
    ad_recording_fail("a volatility of 100%s");
    ad_recording_fail("another reason");
    FAILS(ad_tape_end(tape), AD_ERROR_CALLBACK, "a volatility of 100%s");
    FAILS(ad_grad(tape, x, &x, 1, DOUBLES(0)), AD_ERROR_CALLBACK, "a volatility of 100%s");
}

TEST(tape_recording, the_headers_have_the_librarys_version)
{
    cr_expect_str_eq(ad_version(), AD_QUOTE_(AD_VERSION_MAJOR) "." AD_QUOTE_(
                                       AD_VERSION_MINOR) "." AD_QUOTE_(AD_VERSION_PATCH));
}
