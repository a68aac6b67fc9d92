/* External functions on the tape. */
#include "specs.h"

#include <pthread.h>
#include <string.h>

TEST(external, the_pullback_joins_the_chain_on_both_sides)
{
    const ad_external_spec spec = polar_spec(false);
    ad_tape *tape = begun_tape();
    ad_real x[2], y[2];
    OK(ad_inputs(x, DOUBLES(3, 0.5), 2));
    OK(ad_external(&spec, (ad_real[]){ad_mul(2, x[0]), x[1]}, 2, y, 2));
    const ad_real z[] = {y[0], y[1], ad_add(ad_mul(y[0], y[1]), x[0])};
    OK(ad_tape_end(tape));
    NEAR(ad_value(z[2]), 18 * sin(1) + 3, 1e-15);
    const double want[] = {2 * cos(0.5), -6 * sin(0.5),   2 * sin(0.5),
                           6 * cos(0.5), 12 * sin(1) + 1, 36 * cos(1)};
    double jacobian[6];
    OK(ad_jacobian(tape, z, 3, x, 2, jacobian));
    ALL_NEAR(jacobian, want, 6, 1e-14);
}

TEST(external, outputs_may_overwrite_the_inputs)
{
    const ad_external_spec spec = polar_spec(false);
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2);
    ad_real both[] = {x, x};
    OK(ad_external(&spec, both, 2, both, 2));
    OK(ad_tape_end(tape));
    NEAR(slope(tape, both[1], x), sin(2) + 2 * cos(2), 1e-14);
}

TEST(external, a_constant_operand_gets_no_adjoint)
{
    const ad_external_spec spec = polar_spec(true);
    ad_tape *tape = begun_tape();
    const ad_real angle = ad_input(1);
    ad_real y[2];
    OK(ad_external(&spec, (ad_real[]){ad_const(5), angle}, 2, y, 2));
    OK(ad_tape_end(tape));
    NEAR(slope(tape, y[0], angle), -5 * sin(1), 1e-15);
}

TEST(external, a_call_on_constants_needs_no_tape)
{
    const ad_external_spec spec = polar_spec(false);
    ad_real y[2];
    OK(ad_external(&spec, (ad_real[]){ad_const(5), ad_const(0)}, 2, y, 2));
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1), z = ad_mul(x, y[0]);
    OK(ad_tape_end(tape));
    SAME(slope(tape, z, x), 5);
}

TEST(external, a_replayable_call_on_constants_records_nothing)
{
    const ad_external_spec spec = polar_spec(true);
    ad_tape *tape = begun_tape();
    ad_real y[2];
    OK(ad_external(&spec, (ad_real[]){ad_const(5), ad_const(0)}, 2, y, 2));
    SAME(ad_value(y[0]), 5);
    cr_expect_eq(tape_stats(tape, NULL).nodes, 0);
}

TEST(external, a_failed_forward_callback_fails_the_recording)
{
    const ad_external_spec spec = polar_spec(false);
    ad_tape *tape = begun_tape();
    ad_real x[2], y[2];
    OK(ad_inputs(x, DOUBLES(-1, 0), 2));
    FAILS(ad_external(&spec, x, 2, y, 2), AD_ERROR_CALLBACK, "\"polar\" returned 7");
    SAME(ad_value(y[1]), NAN);
    FAILS(ad_tape_end(tape), AD_ERROR_CALLBACK, "polar");
}

TEST(external, a_failed_pullback_fails_the_sweep_unless_its_adjoints_are_zero)
{
    const ad_external_spec spec = polar_spec(false);
    ad_tape *tape = begun_tape();
    ad_real x[2], y[2];
    OK(ad_inputs(x, DOUBLES(0, 4), 2));
    OK(ad_external(&spec, x, 2, y, 2));
    const ad_real unused = ad_select(ad_gt(x[0], 0), y[0], ad_mul(3, x[1]));
    OK(ad_tape_end(tape));
    double gradient[2];
    FAILS(ad_grad(tape, y[0], x, 2, gradient), AD_ERROR_CALLBACK, "pullback callback of \"polar\"");
    ALL_SAME(gradient, NAN, NAN);
    OK(ad_grad(tape, unused, x, 2, gradient));
    ALL_SAME(gradient, 0, 3);
}

TEST(external, the_spec_and_its_name_are_copied)
{
    char name[] = "mine";
    ad_external_spec spec = polar_spec(false);
    spec.name = name;
    ad_tape *tape = begun_tape();
    ad_real x[2], y[2];
    OK(ad_inputs(x, DOUBLES(1, 0), 2));
    OK(ad_external(&spec, x, 2, y, 2));
    OK(ad_tape_end(tape));
    memset(&spec, 0, sizeof spec);
    name[0] = 'w';
    SAME(slope(tape, y[1], x[1]), 1);
    CONTAINS(tape_text(tape, AD_FORMAT_LISTING), "call \"mine\"");
}

TEST(external, stale_operands_and_bad_arguments_are_errors)
{
    ad_external_spec spec = polar_spec(true);
    ad_tape *tape = begun_tape();
    ad_real x[2], y[2];
    OK(ad_inputs(x, DOUBLES(1, 2), 2));
    OK(ad_tape_end(tape));
    FAILS(ad_external(&spec, x, 2, y, 2), AD_ERROR_STATE, "no tape");
    OK(ad_tape_begin(tape));
    FAILS(ad_external(&spec, x, 2, y, 2), AD_ERROR_STALE, "stale");
    OK(ad_tape_begin(tape));
    FAILS(ad_external(NULL, x, 2, y, 2), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_external(&spec, NULL, 2, y, 2), AD_ERROR_ARGUMENT, "arrays");
    FAILS(ad_external(&spec, x, 2, y, SIZE_MAX), AD_ERROR_LIMIT, "outputs");
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "NULL");
}

TEST(external, what_a_call_keeps_counts_against_the_memory_cap)
{
    const ad_external_spec spec = polar_spec(false);
    ad_tape *tape = new_tape();
    OK(ad_tape_set_limits(tape, 0, 20000));
    OK(ad_tape_begin(tape));
    ad_real x[2], y[2];
    OK(ad_inputs(x, DOUBLES(1, 2), 2));
    /* The nodes alone would fit. */
    for (int call = 0; call < 100; call++)
        ad_external(&spec, x, 2, y, 2);
    FAILS(ad_tape_end(tape), AD_ERROR_LIMIT, "20000 bytes");
    cr_expect_leq(tape_stats(tape, NULL).bytes, 20000);
}

/* y = x, with a hook that runs inside each callback. */
typedef struct hooks {
    void (*in_forward)(struct hooks *), (*in_pullback)(struct hooks *);
    ad_tape *tape;
    ad_real x, y;
    ad_status status;
} hooks;

static int identity(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m;
    hooks *h = user;
    if (h->in_forward)
        h->in_forward(h);
    *y = *x;
    return 0;
}

static int identity_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                             const double *y_adjoint, size_t m, void *user)
{
    (void)x, (void)n, (void)y, (void)m;
    hooks *h = user;
    if (h->in_pullback)
        h->in_pullback(h);
    *x_adjoint = *y_adjoint;
    return 0;
}

static ad_status record_identity(hooks *h, ad_real x, ad_real *y, size_t m)
{
    const ad_external_spec spec = {
        .name = "identity", .forward = identity, .pullback = identity_pullback, .user = h};
    return ad_external(&spec, &x, 1, y, m);
}

static void start(hooks *h)
{
    h->tape = begun_tape();
    h->x = ad_input(2);
    OK(record_identity(h, ad_mul(h->x, h->x), &h->y, 1));
}

TEST(external, an_output_that_the_callback_skips_is_nan)
{
    ad_real y[2];
    OK(record_identity(&(hooks){0}, ad_const(1), y, 2));
    SAME(ad_value(y[1]), NAN);
}

static void differentiate_elsewhere(hooks *h)
{
    (void)h;
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0), y = ad_exp(x);
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 1);
}

TEST(external, callbacks_may_use_tapes_of_their_own)
{
    hooks h = {differentiate_elsewhere, differentiate_elsewhere, .status = AD_OK};
    start(&h);
    OK(ad_tape_end(h.tape));
    SAME(slope(h.tape, h.y, h.x), 4);
}

static void begin_again(hooks *h)
{
    h->status = ad_tape_begin(h->tape);
}

TEST(external, a_callback_may_not_change_the_recording)
{
    hooks h = {.in_forward = begin_again, .tape = new_tape()};
    begun_tape();
    FAILS(record_identity(&h, ad_input(1), &h.y, 1), AD_ERROR_STATE, "which tape is recording");
}

TEST(external, a_pullback_cannot_clear_the_tape_that_is_being_swept)
{
    hooks h = {.in_pullback = begin_again};
    start(&h);
    OK(ad_tape_end(h.tape));
    SAME(slope(h.tape, h.y, h.x), 4);
    cr_expect_eq(h.status, AD_ERROR_STATE);
}

static void record_many_calls(hooks *h)
{
    static hooks none;
    ad_real y;
    for (int call = 0; call < 2000; call++)
        OK(record_identity(&none, h->x, &y, 1));
}

TEST(external, a_pullback_that_records_on_the_open_tape_changes_no_slope)
{
    hooks h = {.in_pullback = record_many_calls};
    start(&h);
    SAME(slope(h.tape, h.y, h.x), 4);
}

static void *sweep(void *user)
{
    hooks *h = user;
    h->status = ad_grad(h->tape, h->x, &h->x, 1, &(double){0});
    return strstr(ad_last_error(), "another thread") ? h : NULL;
}

static void sweep_on_another_thread(hooks *h)
{
    pthread_t thread;
    void *told;
    cr_assert_eq(pthread_create(&thread, NULL, sweep, h), 0);
    cr_assert_eq(pthread_join(thread, &told), 0);
    cr_expect_not_null(told);
}

TEST(external, a_second_thread_cannot_join_a_sweep)
{
    hooks h = {.in_pullback = sweep_on_another_thread};
    start(&h);
    OK(ad_tape_end(h.tape));
    SAME(slope(h.tape, h.y, h.x), 4);
    cr_expect_eq(h.status, AD_ERROR_STATE);
}
