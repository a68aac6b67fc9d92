/* Models: batches whose items take different branches of a C function. */
#include "support/check.h"

EXECUTOR_SUITE(batch_model)

typedef struct halving {
    double factor;
    int calls;
} halving;

/* factor * p * x, with x halved until it is below 1: one path for each count of halvings. */
static void halve(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    halving *state = user;
    state->calls++;
    ad_real x = arguments[1][0];
    while (ad_is_ge(x, 1))
        x = ad_mul(x, 0.5);
    results[0][0] = ad_mul(ad_mul(arguments[0][0], x), state->factor);
}

enum {
    ITEMS = 1000
};

/* Item i is halved i % paths times, to 0.5 or 0.75, and has the seed i % 5. */
static ad_batch_report check_halving(ad_space space, ad_model *model, double factor, int paths,
                                     bool summed)
{
    double *x = filled(ITEMS, 0), *seeds = filled(ITEMS, 1);
    double *values = filled(ITEMS, 0), *slopes = filled(ITEMS, 0), slope_of_p = 0;
    for (int i = 0; i < ITEMS; i++) {
        const double rest = i % 7 ? 0.5 : 0.75;
        x[i] = ldexp(rest, i % paths);
        seeds[i] = summed ? 2 : i % 5;
        values[summed ? 0 : i] += factor * 3 * rest;
        slopes[i] = seeds[i] * ldexp(factor * 3, -(i % paths));
        slope_of_p += seeds[i] * factor * rest;
    }
    ad_view *p = VIEW(DOUBLES(3), AD_SHAPE(1), .space = space, .adjoint = true);
    ad_view *in = laid_out(x, AD_LAYOUT_STRIDED,
                           (ad_view_spec){AD_SHAPE(ITEMS, 1), .space = space, .adjoint = true});
    ad_view *out = summed ? VIEW(NULL, AD_SHAPE(1), .space = space, .adjoint = true)
                          : VIEW(NULL, AD_SHAPE(ITEMS, 1), .space = space, .adjoint = true);
    dirtied(adjoint_view(p));
    dirtied(adjoint_view(in));
    OK(write_view(adjoint_view(dirtied(out)), seeds));
    ad_batch_report report;
    const ad_batch_options options = {.status = status_view(space, ITEMS), .report = &report};
    OK(ad_model_grad(model, AD_VIEWS(p, in), AD_VIEWS(out), &options));
    ALL_NEAR(values_of(out), values, summed ? 1 : ITEMS, 0);
    ALL_NEAR(adjoints_of(in), slopes, ITEMS, 0);
    ALL_SAME(adjoints_of(p), slope_of_p);
    cr_expect_arr_eq(values_of(options.status), zeroed(ITEMS, sizeof(int32_t)),
                     ITEMS * sizeof(int32_t));
    cr_expect(report.diverged == 0 && report.nonfinite == 0);
    return report;
}

EXECUTOR_TEST(batch_model, each_path_gets_one_program_and_every_item_its_own_result)
{
    halving state = {.factor = 2};
    ad_model *model = new_model(halve, &state, AD_WIDTHS(1, 1), 1, 0);
    for (int summed = 0; summed < 2; summed++) {
        const ad_batch_report report = check_halving(space, model, 2, 3, summed);
        cr_expect(report.paths == 3 && report.scalar_items == 0);
    }
    cr_expect_leq(state.calls, 6);
}

EXECUTOR_TEST(batch_model, items_past_the_last_path_run_on_the_scalar_tape)
{
    halving state = {.factor = 2};
    ad_model *model = new_model(halve, &state, AD_WIDTHS(1, 1), 1, 2);
    for (int summed = 0; summed < 2; summed++) {
        const ad_batch_report report = check_halving(space, model, 2, 10, summed);
        cr_expect(report.paths == 2 && report.scalar_items == ITEMS * 8 / 10);
    }
}

TEST(batch_model, a_change_in_the_users_data_is_followed)
{
    halving state = {0};
    ad_model *model = new_model(halve, &state, AD_WIDTHS(1, 1), 1, 4);
    for (int factor = 2; factor < 6; factor++) {
        state.factor = factor;
        cr_expect_eq(check_halving(AD_HOST, model, factor, 3, false).scalar_items, 0);
    }
}

static int scale(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m;
    y[0] = *(const double *)user * x[0];
    return 0;
}

static int pull_back_scale(const double *x, double *x_adjoint, size_t n, const double *y,
                           const double *y_adjoint, size_t m, void *user)
{
    (void)x, (void)n, (void)y, (void)m;
    x_adjoint[0] = *(const double *)user * y_adjoint[0];
    return 0;
}

static void call_external(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    OK(ad_external(user, arguments[0], 1, results[0], 1));
}

/* The three paths have the same instructions. The model keeps two, so it both finds and evicts. */
TEST(batch_model, paths_that_differ_only_in_an_external_functions_data_are_told_apart)
{
    double factors[] = {2, 3, 5};
    ad_external_spec spec = {
        .name = "scale", .forward = scale, .pullback = pull_back_scale, .replayable = true};
    ad_model *model = new_model(call_external, &spec, AD_WIDTHS(1), 1, 2);
    ad_view *x = VIEW(DOUBLES(1, 10), AD_SHAPE(2, 1), .adjoint = true);
    ad_view *y = VIEW(NULL, AD_SHAPE(2, 1));
    const int order[] = {0, 1, 0, 2, 1, 0, 0};
    for (size_t k = 0; k < COUNT(order); k++) {
        const double factor = factors[order[k]];
        spec.user = &factors[order[k]];
        ad_batch_report report;
        OK(ad_model_grad(model, AD_VIEWS(x), AD_VIEWS(y), &(ad_batch_options){.report = &report}));
        cr_expect(report.paths == 1 && report.scalar_items == 0);
        ALL_SAME(values_of(y), factor, 10 * factor);
        ALL_SAME(adjoints_of(x), factor, factor);
    }
}

static void ramp(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    results[0][0] = ad_is_lt(arguments[0][0], 0) ? ad_const(0) : arguments[0][0];
}

EXECUTOR_TEST(batch_model, the_other_branch_is_recorded_and_a_nan_item_can_be_found)
{
    ad_model *model = new_model(ramp, NULL, AD_WIDTHS(1), 1, 0);
    ad_view *x = VIEW(DOUBLES(-1, 2, NAN), AD_SHAPE(3, 1), .space = space, .adjoint = true);
    ad_view *y = VIEW(NULL, AD_SHAPE(3, 1), .space = space);
    ad_batch_report report;
    const ad_batch_options options = {.status = status_view(space, 3), .report = &report};
    OK(ad_model_grad(model, AD_VIEWS(x), AD_VIEWS(y), &options));
    ALL_SAME(values_of(y), 0, 2, NAN);
    ALL_SAME(adjoints_of(x), 0, 1, 1);
    const int32_t want[] = {AD_ITEM_OK, AD_ITEM_OK, AD_ITEM_NONFINITE};
    cr_expect_arr_eq(values_of(options.status), want, sizeof want);
    cr_expect_eq(report.nonfinite, 1);
}

static void positive_only(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    if (ad_is_lt(arguments[0][0], 0))
        ad_recording_fail("a negative spot");
    results[0][0] = arguments[0][0];
}

TEST(batch_model, a_function_that_gives_up_on_one_item_fails_the_batch_with_its_reason)
{
    ad_model *model = new_model(positive_only, NULL, AD_WIDTHS(1), 1, 0);
    ad_view *sum = VIEW(NULL, AD_SHAPE(1));
    FAILS(ad_model_eval(model, AD_VIEWS(VIEW(DOUBLES(1, -2, 5), AD_SHAPE(3, 1))), AD_VIEWS(sum),
                        NULL),
          AD_ERROR_CALLBACK, "a negative spot");
    OK(ad_model_eval(model, AD_VIEWS(VIEW(DOUBLES(1, 2, 5), AD_SHAPE(3, 1))), AD_VIEWS(sum), NULL));
    ALL_SAME(values_of(sum), 8);
}

TEST(batch_model, eval_gives_values_alone_and_an_empty_batch_sums_to_0)
{
    ad_model *model = new_model(ramp, NULL, AD_WIDTHS(1), 1, 1);
    ad_view *x = VIEW(DOUBLES(-1, 2, 5), AD_SHAPE(3, 1), .adjoint = true),
            *sum = VIEW(NULL, AD_SHAPE(1));
    dirtied(adjoint_view(x));
    OK(ad_model_eval(model, AD_VIEWS(x), AD_VIEWS(sum), NULL));
    ALL_SAME(values_of(sum), 7);
    ALL_SAME(adjoints_of(x), -77, -77, -77);
    ad_view *none = PART(x, AD_SLICE(0, 0), AD_ALL);
    OK(ad_model_grad(model, AD_VIEWS(none), AD_VIEWS(sum), NULL));
    ALL_SAME(values_of(sum), 0);
}

/* Reads a value whose last bits a replay need not reproduce, so that an item may
 * fail the guard of its own recording. */
static void read_back(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    results[0][0] = ad_mul(arguments[0][0], ad_value(ad_erf(ad_tan(arguments[0][0]))));
}

TEST(batch_model, an_item_that_fails_its_own_guard_still_gets_its_result)
{
    const int items = 40;
    double *x = uniform(items, 0, 1), *slopes = filled(items, 0);
    for (int i = 0; i < items; i++)
        slopes[i] = erf(tan(x[i]));
    ad_view *in = VIEW(x, AD_SHAPE(items, 1), .adjoint = true),
            *out = VIEW(NULL, AD_SHAPE(items, 1));
    ad_batch_report report;
    OK(ad_model_grad(new_model(read_back, NULL, AD_WIDTHS(1), 1, 0), AD_VIEWS(in), AD_VIEWS(out),
                     &(ad_batch_options){.report = &report}));
    ALL_NEAR(adjoints_of(in), slopes, items, 1e-14);
    cr_expect_eq(report.diverged, 0);
}

static void use_outsider(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    results[0][0] = ad_mul(arguments[0][0], *(ad_real *)user);
}

TEST(batch_model, an_error_while_recording_is_returned_and_the_model_works_again)
{
    ad_tape *tape = begun_tape();
    ad_real factor = ad_input(3);
    OK(ad_tape_end(tape));
    ad_model *model = new_model(use_outsider, &factor, AD_WIDTHS(1), 1, 0);
    ad_view *x = VIEW(DOUBLES(2), AD_SHAPE(1, 1)), *y = VIEW(NULL, AD_SHAPE(1, 1));
    FAILS(ad_model_eval(model, &x, 1, &y, 1, NULL), AD_ERROR_STALE, "recording");
    factor = ad_const(4);
    OK(ad_model_eval(model, &x, 1, &y, 1, NULL));
    ALL_SAME(values_of(y), 8);
}

TEST(batch_model, a_model_may_run_while_the_user_is_recording)
{
    ad_view *x = VIEW(DOUBLES(-1, 2, 5), AD_SHAPE(3, 1)), *sum = VIEW(NULL, AD_SHAPE(1));
    ad_tape *tape = begun_tape();
    const ad_real u = ad_input(1);
    OK(ad_model_eval(new_model(ramp, NULL, AD_WIDTHS(1), 1, 0), &x, 1, &sum, 1, NULL));
    const ad_real y = ad_mul(u, *(double *)values_of(sum));
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, u), 7);
}

TEST(batch_model, bad_arguments_are_refused)
{
    const size_t *one = (size_t[]){1}, *many = zeroed(AD_MAX_ARGUMENTS + 1, sizeof *many);
    ad_model *model = new_model(ramp, NULL, one, 1, 1, 0), *made = model;
    ad_model_free(NULL);
    FAILS(ad_model_new(NULL, NULL, one, 1, one, 1, NULL, &made), AD_ERROR_ARGUMENT, "NULL");
    cr_expect_null(made);
    FAILS(ad_model_new(ramp, NULL, NULL, 1, one, 1, NULL, &made), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_model_new(ramp, NULL, one, 1, one, 1, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_model_new(ramp, NULL, many, AD_MAX_ARGUMENTS + 1, one, 1, NULL, &made), AD_ERROR_LIMIT,
          "32");
    FAILS(ad_model_new(ramp, NULL, one, 1, one, 1, &(ad_model_options){.max_paths = -1}, &made),
          AD_ERROR_ARGUMENT, "max_paths");
    ad_view *x = VIEW(NULL, AD_SHAPE(3, 29)), *y = VIEW(NULL, AD_SHAPE(3, 1));
    FAILS(ad_model_grad(NULL, &x, 1, &y, 1, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_model_grad(model, &x, 1, &y, 1, NULL), AD_ERROR_SHAPE, "29");
    FAILS(ad_model_grad(model, &y, 1, &y, 1, NULL), AD_ERROR_ARGUMENT, "overlap");
}

static void read_each(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    (void)user;
    results[0][0] = ad_mul(arguments[0][0], ad_value(arguments[0][0]));
}

EXECUTOR_TEST(batch_model, items_that_share_no_path_cost_few_programs)
{
    const int items = 200;
    double *x = counting(items);
    ad_view *in = VIEW(x, AD_SHAPE(items, 1), .space = space, .adjoint = true);
    ad_view *sum = VIEW(NULL, AD_SHAPE(1), .space = space);
    ad_batch_report report;
    OK(ad_model_grad(new_model(read_each, NULL, AD_WIDTHS(1), 1, 0), &in, 1, &sum, 1,
                     &(ad_batch_options){.report = &report}));
    ALL_NEAR(adjoints_of(in), x, items, 0);
    ALL_SAME(values_of(sum), 199.0 * 200 * 399 / 6);
    cr_expect(report.paths == 4 && report.scalar_items == items - 4);
}

EXECUTOR_TEST(batch_model, many_paths_that_serve_well_all_get_programs)
{
    halving state = {.factor = 2};
    ad_model *model = new_model(halve, &state, AD_WIDTHS(1, 1), 1, 0);
    const ad_batch_report report = check_halving(space, model, 2, 12, false);
    cr_expect(report.paths == 12 && report.scalar_items == 0);
}

static void run_itself(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    ad_view *x = VIEW(NULL, AD_SHAPE(1)), *y = VIEW(NULL, AD_SHAPE(1));
    FAILS(ad_model_eval(*(ad_model **)user, &x, 1, &y, 1, NULL), AD_ERROR_STATE, "running");
    results[0][0] = ad_neg(arguments[0][0]);
}

TEST(batch_model, a_model_is_refused_within_its_own_function)
{
    ad_model *model = new_model(run_itself, &model, AD_WIDTHS(1), 1, 0);
    ad_view *x = VIEW(DOUBLES(2), AD_SHAPE(1)), *y = VIEW(NULL, AD_SHAPE(1));
    FAILS(ad_model_eval(model, &x, 1, &y, 1, NULL), AD_ERROR_STATE, "running");
}

static void leave_open(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    results[0][0] = ad_neg(arguments[0][0]);
    if (*(ad_tape **)user)
        ad_tape_begin(*(ad_tape **)user);
}

TEST(batch_model, a_recording_that_the_function_leaves_open_is_an_error)
{
    ad_tape *tape = new_tape();
    ad_model *model = new_model(leave_open, &tape, AD_WIDTHS(1), 1, 0);
    ad_view *x = VIEW(DOUBLES(2), AD_SHAPE(1)), *y = VIEW(NULL, AD_SHAPE(1));
    FAILS(ad_model_eval(model, &x, 1, &y, 1, NULL), AD_ERROR_STATE, "still open");
    OK(ad_tape_end(tape));
    tape = NULL;
    OK(ad_model_eval(model, &x, 1, &y, 1, NULL));
    ALL_SAME(values_of(y), -2);
}

/* The least double that rounds to an infinite float, the one below it, and -1 for another path. */
EXECUTOR_TEST(batch_model, a_result_too_large_for_its_float_view_is_reported)
{
    const double edge = 0x1.ffffffp127, below = nextafter(edge, 0);
    const double orders[][3] = {{edge, below, -1}, {-1, below, edge}};
    for (int k = 0; k < 2; k++) {
        ad_view *x = VIEW(orders[k], AD_SHAPE(3, 1), .space = space);
        ad_view *y = VIEW(NULL, AD_SHAPE(3, 1), .space = space, .type = AD_FLOAT32);
        ad_batch_report report;
        const ad_batch_options options = {.status = status_view(space, 3), .report = &report};
        OK(ad_model_eval(new_model(ramp, NULL, AD_WIDTHS(1), 1, 1), &x, 1, &y, 1, &options));
        cr_expect(report.nonfinite == 1 && report.scalar_items == 1 + k);
        const int32_t *statuses = values_of(options.status);
        const float *values = values_of(y);
        for (int i = 0; i < 3; i++)
            cr_expect_eq(statuses[i], isinf(values[i]) ? AD_ITEM_NONFINITE : AD_ITEM_OK);
    }
}

static void scale_by_table(const ad_real *const *arguments, ad_real *const *results, void *table)
{
    results[0][0] = ad_mul(arguments[0][0], ad_load(table, 0));
}

EXECUTOR_TEST(batch_model, numbers_from_a_view_go_into_a_program_and_are_those_of_each_call)
{
    ad_view *table = VIEW(NULL, AD_SHAPE(1)), *y = VIEW(NULL, AD_SHAPE(3, 1), .space = space);
    ad_view *x = VIEW(DOUBLES(1, 2, 3), AD_SHAPE(3, 1), .space = space);
    ad_model *model = new_model(scale_by_table, table, AD_WIDTHS(1), 1, 0);
    for (int factor = 2; factor < 4; factor++) {
        ad_batch_report report;
        OK(write_view(table, DOUBLES(factor)));
        OK(ad_model_eval(model, AD_VIEWS(x), AD_VIEWS(y), &(ad_batch_options){.report = &report}));
        ALL_SAME(values_of(y), factor, 2 * factor, 3 * factor);
        cr_expect(report.paths == 1 && report.scalar_items == 0);
    }
}
