/* Items that leave the recorded path or are not finite: their statuses, rows and sums. */
#include "support/check.h"

EXECUTOR_SUITE(batch_guards)

static ad_real ramp(const ad_real *x)
{
    return ad_is_lt(x[0], 0) ? ad_const(0) : x[0];
}

EXECUTOR_TEST(batch_guards, an_item_on_the_other_branch_is_flagged_and_its_rows_are_nan)
{
    const ad_program *program = compiled_at(ramp, DOUBLES(-1), 1);
    const replay run = replay_rows(program, space, DOUBLES(-3, 2, -5, 0, NAN), 5, 1, 1);
    cr_expect_eq(run.status, AD_ERROR_DIVERGED);
    ALL_SAME(run.y, 0, NAN, 0, NAN, NAN);
    ALL_SAME(run.gradient, 0, NAN, 0, NAN, NAN);
    for (int i = 0; i < 5; i++)
        cr_expect_eq(run.item_status[i], i == 0 || i == 2 ? AD_ITEM_OK : AD_ITEM_DIVERGED);
    cr_expect(run.report.diverged == 3 && run.report.nonfinite == 0 && run.report.paths == 1);
    OK(replay_rows(program, space, DOUBLES(-3, -2), 2, 1, 1).status);
}

EXECUTOR_TEST(batch_guards, divergence_is_an_error_even_if_no_status_or_gradient_is_asked_for)
{
    ad_view *x = VIEW(DOUBLES(1, -2, 3), AD_SHAPE(3, 1), .space = space);
    ad_view *sum = VIEW(NULL, AD_SHAPE(1), .space = space);
    FAILS(ad_batch_eval(compiled_at(ramp, DOUBLES(1), 1), AD_VIEWS(x), AD_VIEWS(sum), NULL),
          AD_ERROR_DIVERGED, "ad_model");
    ALL_SAME(values_of(sum), 4);
}

static ad_real fed_back(const ad_real *x)
{
    return ad_add(ad_mul(x[1], 1 / ad_value(x[0]) > 0 ? 2 : 3), ad_value(x[0]));
}

EXECUTOR_TEST(batch_guards, a_value_that_was_read_while_recording_is_guarded_bit_for_bit)
{
    const ad_program *program = compiled_at(fed_back, DOUBLES(0, 1), 2);
    const replay run = replay_rows(program, space, DOUBLES(0, 4, 5, 4, -0.0, 4), 3, 2, 1);
    cr_expect_eq(run.status, AD_ERROR_DIVERGED);
    ALL_SAME(run.y, 8, NAN, NAN);
}

static ad_real peeked(const ad_real *x)
{
    return ad_mul(x[0], ad_peek(x[0]));
}

TEST(batch_guards, a_nan_that_was_read_matches_itself_and_a_peek_guards_nothing)
{
    const ad_program *program = compiled_at(fed_back, DOUBLES(NAN, 1), 2);
    const replay run = replay_rows(program, AD_HOST, DOUBLES(NAN, 4, 1, 4), 2, 2, 1);
    cr_expect(run.item_status[0] == AD_ITEM_NONFINITE && run.item_status[1] == AD_ITEM_DIVERGED);
    ALL_SAME(replay_rows(compiled_at(peeked, DOUBLES(2), 1), AD_HOST, DOUBLES(5), 1, 1, 1).y, 10);
}

/* Test k looks at x[k] alone. The results are constants, so only the guards use x. */
static ad_real every_test(const ad_real *x)
{
    return ad_const(ad_is_lt(x[0], 1) + ad_is_le(x[1], 1) + ad_is_gt(x[2], 1) + ad_is_ge(x[3], 1) +
                    ad_is_eq(x[4], 1) + ad_is_ne(x[5], 1) + ad_is_nan(ad_div(x[6], x[6])) +
                    ad_is_finite(x[7]) + ad_is_true(x[8]));
}

static bool answer_in_c(int test, double x)
{
    const bool answers[] = {
        (x < 1),     (x <= 1), (x > 1), (x >= 1), x == 1, x != 1, x == 0 || !isfinite(x),
        isfinite(x), x != 0};
    return answers[test];
}

EXECUTOR_TEST(batch_guards, each_test_flags_exactly_the_items_that_c_answers_otherwise)
{
    const double points[] = {0, 1, 2, -INFINITY, NAN};
    const int tests = 9, items = tests * (int)COUNT(points);
    for (int recorded = 0; recorded < 2; recorded++) {
        double *x = filled((size_t)items * tests, recorded);
        const ad_program *program = compiled_at(every_test, x, tests);
        for (int i = 0; i < items; i++)
            x[i * tests + i % tests] = points[i / tests];
        const replay run = replay_rows(program, space, x, items, tests, 1);
        for (int i = 0; i < items; i++) {
            const bool same =
                answer_in_c(i % tests, points[i / tests]) == answer_in_c(i % tests, recorded);
            cr_expect_eq(run.item_status[i], same ? AD_ITEM_OK : AD_ITEM_DIVERGED,
                         "test %d, recorded at %d, replayed at %g", i % tests, recorded,
                         points[i / tests]);
        }
    }
}

/* scale * sqrt(x), for x >= 0 and scale < 10. */
static const ad_program *guarded_root(void)
{
    ad_tape *tape = begun_tape();
    const ad_real scale = ad_input(1), x = ad_input(1), y = ad_mul(scale, ad_sqrt(x));
    cr_assert(!ad_is_lt(x, 0) && ad_is_lt(scale, 10));
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({&scale, 1}, {&x, 1}), AD_SPANS({&y, 1}));
}

EXECUTOR_TEST(batch_guards, sums_leave_out_diverged_items_and_count_nonfinite_ones)
{
    const int64_t items = 5000;
    double *x = filled(items, 4), *slopes = filled(items, 0.75);
    for (int64_t i = 0; i < items; i += 10)
        x[i] = -1, slopes[i] = NAN;
    x[77] = 0, slopes[77] = INFINITY;
    ad_view *scale = VIEW(DOUBLES(3), AD_SHAPE(1), .space = space, .adjoint = true);
    ad_view *in = VIEW(x, AD_SHAPE(items, 1), .space = space, .adjoint = true);
    ad_view *sum = VIEW(NULL, AD_SHAPE(1), .space = space);
    ad_batch_report report;
    const ad_batch_options options = {.status = status_view(space, items), .report = &report};
    const ad_program *program = guarded_root();

    FAILS(ad_batch_grad(program, AD_VIEWS(scale, in), AD_VIEWS(sum), &options), AD_ERROR_DIVERGED,
          "500");
    ALL_SAME(values_of(sum), 6 * 4499);
    ALL_SAME(adjoints_of(scale), 2 * 4499);
    ALL_NEAR(adjoints_of(in), slopes, items, 0);
    cr_expect(report.diverged == 500 && report.nonfinite == 1);
    cr_expect_eq(((int32_t *)values_of(options.status))[77], AD_ITEM_NONFINITE);

    /* A guard on a shared value fails for every item. */
    OK(write_view(scale, DOUBLES(11)));
    FAILS(ad_batch_grad(program, AD_VIEWS(scale, in), AD_VIEWS(sum), &options), AD_ERROR_DIVERGED,
          "5000");
    ALL_SAME(values_of(sum), 0);
    ALL_SAME(adjoints_of(scale), 0);
    cr_expect(report.diverged == items && report.nonfinite == 0);

    /* One NaN spoils the sums, but no other item's rows, and the statuses find it. */
    x = filled(items, 4), slopes = filled(items, 0.75);
    x[4321] = slopes[4321] = NAN;
    OK(write_view(scale, DOUBLES(3)));
    OK(write_view(in, x));
    OK(ad_batch_grad(program, AD_VIEWS(scale, in), AD_VIEWS(sum), &options));
    ALL_SAME(values_of(sum), NAN);
    ALL_NEAR(adjoints_of(in), slopes, items, 0);
    const int32_t *statuses = values_of(options.status);
    int wrong = 0;
    for (int64_t i = 0; i < items; i++)
        wrong += statuses[i] != (i == 4321 ? AD_ITEM_NONFINITE : AD_ITEM_OK);
    cr_expect(wrong == 0 && report.diverged == 0 && report.nonfinite == 1);
}

/* The slope in the shared p is infinite at 0, and each item weighs it by its z. */
EXECUTOR_TEST(batch_guards, an_unused_root_spares_a_shared_adjoint_and_an_infinite_one_is_reported)
{
    ad_tape *tape = begun_tape();
    const ad_real p = ad_input(1), z = ad_input(1), y = ad_add(ad_mul(ad_sqrt(p), z), p);
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({&p, 1}, {&z, 1}), AD_SPANS({&y, 1}));
    ad_view *shared = VIEW(DOUBLES(0), AD_SHAPE(1), .space = space, .adjoint = true);
    ad_view *weights = VIEW(NULL, AD_SHAPE(3, 1), .space = space);
    ad_view *out = VIEW(NULL, AD_SHAPE(3, 1), .space = space);
    ad_batch_report report;
    const ad_batch_options options = {.report = &report};
    OK(ad_batch_grad(program, AD_VIEWS(shared, weights), AD_VIEWS(out), &options));
    ALL_SAME(adjoints_of(shared), 3);
    cr_expect_eq(report.nonfinite, 0);
    OK(write_view(weights, DOUBLES(0, 2, 0)));
    OK(ad_batch_grad(program, AD_VIEWS(shared, weights), AD_VIEWS(out), &options));
    ALL_SAME(adjoints_of(shared), INFINITY);
    cr_expect_eq(report.nonfinite, 1);
}

/* Counts the calls outside its domain in *user. */
static int root_of_positive(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m;
    *(int *)user += !(x[0] > 0);
    y[0] = sqrt(x[0]);
    return 0;
}

static int root_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                         const double *y_adjoint, size_t m, void *user)
{
    (void)x, (void)n, (void)m, (void)user;
    x_adjoint[0] = y_adjoint[0] / (2 * y[0]);
    return 0;
}

/* Counts x down in a C loop that is long enough to be rerolled. While x is positive, each turn adds
 * its root from a user's function, or with no spec the entry of a table at its floor. */
static const ad_program *counting_down(const ad_external_spec *root)
{
    ad_tape *tape = begun_tape();
    const ad_real start = ad_input(3.5), entries[] = {start, start, ad_const(1), start};
    ad_table *table;
    OK(ad_table_new(entries, COUNT(entries), &table));
    ad_real x = start, sum = ad_const(0);
    for (int turn = 0; turn < 1000; turn++) {
        x = ad_sub(x, 0.002);
        cr_assert(ad_is_gt(x, 0));
        ad_real term;
        if (root)
            OK(ad_external(root, &x, 1, &term, 1));
        else
            term = ad_table_get(table, ad_floor(x));
        sum = ad_add(sum, term);
    }
    ad_table_free(table);
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({&start, 1}), AD_SPANS({&sum, 1}));
}

TEST(batch_guards, a_branch_in_a_long_loop_protects_the_call_or_the_look_up_after_it)
{
    int bad_calls = 0;
    const ad_external_spec root = {.name = "root",
                                   .forward = root_of_positive,
                                   .pullback = root_pullback,
                                   .user = &bad_calls,
                                   .replayable = true};
    for (int calls = 0; calls < 2; calls++) {
        const replay run =
            replay_rows(counting_down(calls ? &root : NULL), AD_HOST, DOUBLES(3, 1.001), 2, 1, 1);
        cr_expect_eq(run.item_status[0], AD_ITEM_OK);
        cr_expect_eq(run.item_status[1], AD_ITEM_DIVERGED);
    }
    cr_expect_eq(bad_calls, 0);
}
