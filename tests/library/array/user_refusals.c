/* Kernels that are declared wrongly, or fail. */
#include "support/check.h"

static int forwards, releases;

static int succeed(const ad_user_call *call)
{
    forwards += !call->y_adjoint;
    return 0;
}

static int fail(const ad_user_call *call)
{
    (void)call;
    return 42;
}

static void count_release(void *user)
{
    (void)user;
    releases++;
}

static ad_user_kernel_spec kernel(void)
{
    return (ad_user_kernel_spec){
        .name = "mine", .forward = succeed, .pullback = succeed, .release = count_release};
}

static ad_status run(ad_user_kernel_spec spec, const ad_user_view *views, size_t count)
{
    return ad_user_kernel(&spec, views, count, NULL, 0, NULL, 0);
}

TEST(array_user_refusals, a_bad_spec_runs_nothing_and_is_released_if_it_can_be_trusted)
{
    ad_user_view x = {VIEW(NULL, AD_SHAPE(2)), AD_READS};
    ad_user_kernel_spec bad[] = {kernel(), kernel(), kernel(), kernel(), kernel()};
    bad[0].name = NULL;
    bad[1].forward = NULL;
    bad[2].pullback = NULL;
    bad[3].user_bytes = 8;
    for (int i = 0; i < 4; i++)
        FAILS(run(bad[i], &x, 1), AD_ERROR_ARGUMENT, "NULL");
    bad[4].user = &x;
    bad[4].user_bytes = SIZE_MAX;
    FAILS(run(bad[4], &x, 1), AD_ERROR_LIMIT, "mine");
    cr_expect_eq(releases, 5);
    FAILS(ad_user_kernel(NULL, &x, 1, NULL, 0, NULL, 0), AD_ERROR_ARGUMENT, "NULL");
    cr_expect_eq(releases, 5);
    cr_expect_eq(forwards, 0);
}

TEST(array_user_refusals, bad_views_and_scalars_run_nothing)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(2));
    const ad_user_kernel_spec spec = kernel();
    FAILS(run(spec, NULL, 0), AD_ERROR_ARGUMENT, "ad_external");
    FAILS(run(spec, AD_USER_VIEWS({NULL, AD_READS}, {x, AD_READS})), AD_ERROR_ARGUMENT, "NULL");
    FAILS(run(spec, AD_USER_VIEWS({x, AD_SAVES_BEFORE})), AD_ERROR_ARGUMENT, "AD_READS");
    FAILS(run(spec, AD_USER_VIEWS({x, AD_READS | 64})), AD_ERROR_ARGUMENT, "65");
    FAILS(run(spec, zeroed(2000, sizeof(ad_user_view)), 2000), AD_ERROR_LIMIT, "2000");
    FAILS(ad_user_kernel(&spec, AD_USER_VIEWS({x, AD_READS}), NULL, 1, NULL, 0), AD_ERROR_ARGUMENT,
          "NULL");
    cr_expect_eq(forwards, 0);
    cr_expect_eq(releases, 6);
}

TEST(array_user_refusals, two_spaces_are_refused_on_cuda)
{
    require_gpu();
    ad_view *host = VIEW(NULL, AD_SHAPE(1)), *device = VIEW(NULL, AD_SHAPE(1), .space = AD_CUDA);
    FAILS(run(kernel(), AD_USER_VIEWS({host, AD_READS}, {device, AD_READS})), AD_ERROR_SHAPE,
          "CUDA memory");
}

TEST(array_user_refusals, views_may_overlap_only_where_nothing_writes_both)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(4), .adjoint = true), *tail = PART(x, AD_SLICE(1, 4));
    ad_view *repeated = WRAP(DOUBLES(1), DOUBLES(0), AD_SHAPE(2), .layout = AD_LAYOUT_STRIDED);
    const int constant = AD_READS | AD_STOPS_GRADIENT;
    FAILS(run(kernel(), AD_USER_VIEWS({x, constant}, {tail, AD_OVERWRITES})), AD_ERROR_ARGUMENT,
          "views 0 and 1 overlap");
    FAILS(run(kernel(), AD_USER_VIEWS({x, AD_READS}, {tail, AD_READS})), AD_ERROR_ARGUMENT,
          "adjoints");
    FAILS(run(kernel(), AD_USER_VIEWS({repeated, AD_READS})), AD_ERROR_ARGUMENT, "itself");
    OK(run(kernel(), AD_USER_VIEWS({x, AD_READS}, {tail, constant}, {repeated, constant})));
    OK(run(kernel(), AD_USER_VIEWS({PART(x, AD_SLICE_EVERY(0, 4, 2)), AD_UPDATES},
                                   {PART(x, AD_SLICE_EVERY(1, 4, 2)), AD_READS})));
    cr_expect_eq(forwards, 2);
}

TEST(array_user_refusals, an_active_kernel_needs_adjoints_for_its_floating_outputs)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(2), .adjoint = true), *plain = VIEW(NULL, AD_SHAPE(2));
    ad_view *flags = VIEW(NULL, AD_SHAPE(2), .type = AD_INT32);
    ad_tape *tape = begun_tape();
    OK(run(kernel(), AD_USER_VIEWS({x, AD_READS}, {flags, AD_OVERWRITES})));
    FAILS(run(kernel(), AD_USER_VIEWS({x, AD_READS}, {plain, AD_OVERWRITES})), AD_ERROR_ARGUMENT,
          "mine");
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "adjoint");
    cr_expect_eq(forwards, 1);
}

/* y is a new result of x and of a scalar. */
static ad_status run_scalar(ad_user_kernel_spec spec, ad_real scalar, ad_real *y)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(2), .adjoint = true);
    return ad_user_kernel(&spec, AD_USER_VIEWS({x, AD_READS}), &scalar, 1, y, 1);
}

TEST(array_user_refusals, a_failing_callback_is_named_with_its_code)
{
    ad_user_kernel_spec spec = kernel();
    ad_real y = ad_const(0);
    spec.pullback = fail;
    ad_tape *tape = begun_tape();
    OK(run_scalar(spec, ad_const(1), &y));
    OK(ad_tape_end(tape));
    SAME(ad_value(y), NAN); /* the kernel did not write it */
    FAILS(ad_grad(tape, y, NULL, 0, NULL), AD_ERROR_CALLBACK, "pullback of \"mine\"");

    spec.forward = fail;
    y = ad_const(0);
    OK(ad_tape_begin(tape));
    FAILS(run_scalar(spec, ad_const(1), &y), AD_ERROR_CALLBACK, "42");
    FAILS(ad_tape_end(tape), AD_ERROR_CALLBACK, "forward function of \"mine\"");
    SAME(ad_value(y), NAN);
    cr_expect_eq(releases, 2);
}

TEST(array_user_refusals, a_stale_scalar_is_refused)
{
    ad_tape *tape = begun_tape();
    ad_real old = ad_input(1), y;
    OK(ad_tape_end(tape));
    FAILS(run_scalar(kernel(), old, &y), AD_ERROR_STATE, "no tape");
    OK(ad_tape_begin(tape));
    FAILS(run_scalar(kernel(), old, &y), AD_ERROR_STALE, "stale");
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "stale");
    cr_expect_eq(releases, 2);
}

static int leave_recording(const ad_user_call *call)
{
    return ad_tape_begin(call->user);
}

TEST(array_user_refusals, a_callback_must_end_its_own_recordings)
{
    ad_user_kernel_spec spec = kernel();
    ad_real y;
    spec.forward = leave_recording;
    spec.user = new_tape();
    ad_tape *tape = begun_tape();
    FAILS(run_scalar(spec, ad_const(1), &y), AD_ERROR_STATE, "left a tape recording");
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "mine");
    OK(ad_tape_begin(spec.user));
    OK(ad_tape_end(spec.user));
}

TEST(array_user_refusals, a_program_cannot_hold_a_kernel)
{
    ad_tape *tape = begun_tape();
    ad_real x = ad_input(1), y;
    OK(run_scalar(kernel(), x, &y));
    OK(ad_tape_end(tape));
    ad_program *program;
    FAILS(ad_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1}), NULL, &program),
          AD_ERROR_UNSUPPORTED, "mine");
}
