/* Programs with loops, branches and tables, replayed at other points than the recorded one. */
#include "tape/control/cases.h"

EXECUTOR_SUITE(program_control)

/* Each point is the recorded one in turn, so that no turn, side or entry of it can be frozen. */
EXECUTOR_TEST(program_control, every_item_takes_its_own_turns_sides_and_entries)
{
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++)
        for (int recorded = 0; recorded < CASE_POINTS; recorded++) {
            OK(ad_random_set(0, 0));
            const ad_program *program =
                compiled_at(c->with_calls, case_points[recorded], CASE_INPUTS);
            const replay run =
                replay_rows(program, space, case_points[0], CASE_POINTS, CASE_INPUTS, 1);
            cr_assert_eq(run.status, AD_OK, "%s", c->name);
            for (int64_t p = 0; p < CASE_POINTS; p++) {
                double gradient[CASE_INPUTS];
                const double y = value_and_gradient(c->in_plain_c, case_points[p], p, gradient);
                cr_assert(is_near(run.y[p], y, 1e-12), "%s at point %d", c->name, (int)p);
                ALL_NEAR(run.gradient + p * CASE_INPUTS, gradient, CASE_INPUTS, 1e-11);
            }
        }
}

static void model_of_case(const ad_real *const *arguments, ad_real *const *results, void *c)
{
    results[0][0] = ((const control_case *)c)->with_calls(arguments[0]);
}

EXECUTOR_TEST(program_control, a_model_records_once_for_all_items)
{
    for (const control_case *c = control_cases; c < control_cases + control_case_count; c++) {
        ad_model *model = new_model(model_of_case, (void *)c, AD_WIDTHS(CASE_INPUTS), 1, 0);
        ad_view *x = VIEW(case_points, AD_SHAPE(CASE_POINTS, CASE_INPUTS), .space = space);
        ad_view *y = VIEW(NULL, AD_SHAPE(CASE_POINTS, 1), .space = space);
        ad_batch_report report;
        OK(ad_model_eval(model, AD_VIEWS(x), AD_VIEWS(y), &(ad_batch_options){.report = &report}));
        cr_assert_eq(report.paths, 1, "%s", c->name);
        const double *got = values_of(y);
        for (int p = 0; p < CASE_POINTS; p++)
            NEAR(got[p], value_and_gradient(c->in_plain_c, case_points[p], p, DOUBLES(0, 0, 0, 0)),
                 1e-12);
    }
}

/* Checks the status of each item, for a program of two inputs that was recorded at the first. */
static void expect_statuses(scalar_function function, ad_space space, const double *points,
                            const ad_item_status *statuses, size_t items)
{
    const replay run =
        replay_rows(compiled_at(function, points, 2), space, points, (int64_t)items, 2, 1);
    for (size_t i = 0; i < items; i++) {
        cr_assert_eq(run.item_status[i], (int32_t)statuses[i], "item %zu has %d", i,
                     run.item_status[i]);
        cr_assert_eq(isnan(run.y[i]) != 0, statuses[i] != AD_ITEM_OK);
    }
}

#define STATUSES(...) AD_LIST_(ad_item_status, __VA_ARGS__)

static ad_real between(const ad_real *x)
{
    ad_real sum = ad_const(0);
    ad_for(x[0], x[1], &sum, 1, add_turn, NULL);
    return sum;
}

EXECUTOR_TEST(program_control, bad_bounds_flag_the_item)
{
    expect_statuses(between, space,
                    DOUBLES(1, 3, 3, 1, 0, 2.5, NAN, 1, 0, INFINITY, 0, 1e9, -4, -4),
                    STATUSES(AD_ITEM_OK, AD_ITEM_BAD_COUNT, AD_ITEM_BAD_COUNT, AD_ITEM_BAD_COUNT,
                             AD_ITEM_BAD_COUNT, AD_ITEM_ENDLESS, AD_ITEM_OK));
}

static void subtract(ad_real turn, ad_real *state, void *user)
{
    (void)turn;
    state[0] = ad_sub(state[0], *(const ad_real *)user);
}

static void drain_each_turn(ad_real turn, ad_real *state, void *user)
{
    ad_while(is_positive, (ad_real[]){ad_add(state[0], 0)}, 1, subtract, user);
    subtract(turn, state, user);
}

EXECUTOR_TEST(program_control, a_loop_past_the_limit_flags_the_item)
{
    for (int is_nested = 0; is_nested < 2; is_nested++) {
        ad_tape *tape = new_tape();
        OK(ad_tape_set_max_turns(tape, 100));
        OK(ad_tape_begin(tape));
        ad_real x[] = {ad_input(1), ad_input(1)}, y = x[0];
        OK(ad_while(is_positive, &y, 1, is_nested ? drain_each_turn : subtract, &x[1]));
        OK(ad_tape_end(tape));
        const replay run = replay_rows(compiled(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1})), space,
                                       DOUBLES(100, 1, 101, 1, 1, 0, -1, 0), 4, 2, 1);
        ALL_SAME(run.y, 0, NAN, NAN, -1);
        ALL_SAME(run.gradient, 1, -100, NAN, NAN, NAN, NAN, 1, 0);
        cr_assert(run.item_status[1] == AD_ITEM_ENDLESS && run.item_status[2] == AD_ITEM_ENDLESS);
    }
}

static ad_real write_then_read(const ad_real *x)
{
    ad_table *table;
    OK(ad_table_new(NULL, 3, &table));
    ad_table_set(table, x[0], 1);
    const ad_real y = ad_table_get(table, x[1]);
    ad_table_free(table);
    return y;
}

static ad_real draw_by_number(const ad_real *x)
{
    return ad_random_normal(x[1]);
}

EXECUTOR_TEST(program_control, a_bad_index_or_number_of_a_draw_flags_the_item)
{
    expect_statuses(write_then_read, space, DOUBLES(0, 2, 3, 0, 0, -1, 0.5, 0, 0, NAN, 1e300, 0),
                    STATUSES(AD_ITEM_OK, AD_ITEM_BAD_INDEX, AD_ITEM_BAD_INDEX, AD_ITEM_BAD_INDEX,
                             AD_ITEM_BAD_INDEX, AD_ITEM_BAD_INDEX));
    expect_statuses(
        draw_by_number, space, DOUBLES(0, 0, 0, -1, 0, 0.5, 0, 0x1p48, 0, 0x1p48 - 1),
        STATUSES(AD_ITEM_OK, AD_ITEM_BAD_INDEX, AD_ITEM_BAD_INDEX, AD_ITEM_BAD_INDEX, AD_ITEM_OK));
}

static void read_past_the_end(ad_real *state, void *table)
{
    state[0] = ad_table_get(table, 1);
}

static ad_real guarded_read(const ad_real *x)
{
    ad_table *table;
    ad_real y = x[1];
    OK(ad_table_new(x, 1, &table));
    ad_if(x[0], &y, 1, read_past_the_end, NULL, table);
    ad_table_free(table);
    return y;
}

EXECUTOR_TEST(program_control, only_the_side_that_is_taken_can_fail)
{
    expect_statuses(guarded_read, space, DOUBLES(0, 5, 1, 5),
                    STATUSES(AD_ITEM_OK, AD_ITEM_BAD_INDEX));
}

/* Searches the knots 0, 1 ... count - 1, of which x[0] takes the place of the second. */
static ad_real search_knots(const ad_real *x, size_t count, bool is_written)
{
    ad_real *values = zeroed(count, sizeof *values);
    OK(ad_consts(values, counting(count), count));
    values[1] = is_written ? ad_const(1) : x[0];
    ad_table *knots;
    OK(ad_table_new(values, count, &knots));
    if (is_written)
        ad_table_set(knots, x[1], x[0]);
    const ad_real k = ad_table_search(knots, 2.5);
    ad_table_free(knots);
    return k;
}

static ad_real search_few(const ad_real *x)
{
    return search_knots(x, 4, false);
}

static ad_real search_many(const ad_real *x)
{
    return search_knots(x, 1000, false);
}

static ad_real search_written(const ad_real *x)
{
    return search_knots(x, 4, true);
}

EXECUTOR_TEST(program_control, knots_out_of_order_flag_the_item)
{
    const scalar_function searches[] = {search_few, search_many, search_written};
    for (size_t s = 0; s < COUNT(searches); s++)
        expect_statuses(searches[s], space, DOUBLES(1, 1, 2, 1, 2.25, 1, -1, 1, NAN, 1),
                        STATUSES(AD_ITEM_OK, AD_ITEM_OK, AD_ITEM_BAD_INDEX, AD_ITEM_BAD_INDEX,
                                 AD_ITEM_BAD_INDEX));
}

static void search_constants(ad_real *state, void *knots)
{
    state[0] = ad_table_search(knots, state[0]);
}

static ad_real search_unsorted_if_asked(const ad_real *x)
{
    ad_table *knots;
    ad_real y = x[1];
    OK(ad_table_new((ad_real[]){ad_const(0), ad_const(2), ad_const(1)}, 3, &knots));
    ad_if(x[0], &y, 1, search_constants, NULL, knots);
    ad_table_free(knots);
    return y;
}

EXECUTOR_TEST(program_control, constant_knots_out_of_order_flag_the_items_that_search_them)
{
    expect_statuses(search_unsorted_if_asked, space, DOUBLES(0, 1, 1, 1),
                    STATUSES(AD_ITEM_OK, AD_ITEM_BAD_INDEX));
}

static void branch_in_c(ad_real turn, ad_real *state, void *user)
{
    const ad_real *x = user;
    state[0] = ad_add(state[0], ad_is_lt(ad_mul(x[1], 2), 10) ? turn : ad_const(100));
}

static ad_real guarded_loop(const ad_real *x)
{
    ad_real sum = ad_const(0);
    ad_for(0, x[0], &sum, 1, branch_in_c, (void *)x);
    return sum;
}

EXECUTOR_TEST(program_control, a_body_that_branches_in_c_on_an_outer_value_is_guarded)
{
    /* The recorded point takes no turn, and yet the trace depends on the test. */
    expect_statuses(guarded_loop, space, DOUBLES(0, 1, 3, 4, 3, 5),
                    STATUSES(AD_ITEM_OK, AD_ITEM_OK, AD_ITEM_DIVERGED));
}

static void grow(ad_real turn, ad_real *state, void *rates)
{
    state[0] = ad_exp(ad_mul(state[0], ad_table_get(rates, turn)));
}

/* The guard holds only where the last exponential has the tape's very bits. */
static ad_real read_after_growth(const ad_real *x)
{
    ad_table *rates;
    ad_real y = x[0];
    OK(ad_table_new((ad_real[]){ad_const(0.3), x[1], ad_const(0.7)}, 3, &rates));
    ad_for(0, 3, &y, 1, grow, rates);
    ad_table_free(rates);
    return ad_mul(y, ad_value(y));
}

EXECUTOR_TEST(program_control, a_guard_on_a_loops_result_holds_at_the_recorded_point_alone)
{
    for (int k = 1; k <= 8; k++) {
        const double x = k / 9.0;
        expect_statuses(read_after_growth, space, DOUBLES(x, 0.5, x, 0.6, x + 0.01, 0.5),
                        STATUSES(AD_ITEM_OK, AD_ITEM_DIVERGED, AD_ITEM_DIVERGED));
    }
    CONTAINS(program_text(compiled_at(read_after_growth, DOUBLES(1, 1), 2), AD_FORMAT_LISTING),
             "attach");
}

static void scale(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    ad_region_begin("scale");
    state[0] = ad_mul(ad_sin(state[0]), 1.5);
    ad_region_end();
}

static ad_program *scaled(int turns)
{
    ad_tape *tape = begun_tape();
    ad_real x = ad_input(1), y = x;
    OK(ad_for(0, turns, &y, 1, scale, NULL));
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1}));
}

TEST(program_control, a_programs_length_does_not_grow_with_the_turns)
{
    const ad_program *many = scaled(100000);
    cr_assert_eq(program_stats(many, NULL).nodes, program_stats(scaled(1000), NULL).nodes);
    cr_assert_geq(program_stats(many, "scale").nodes, 2);
}

static void draw_a_pair(ad_real turn, ad_real *state, void *table)
{
    const ad_real even = ad_mul(2, turn);
    state[0] = ad_fma(ad_random_normal(even), state[0], ad_random_normal(ad_add(even, 1)));
    state[0] = ad_mul(state[0], ad_table_get(table, ad_add(turn, 1)));
}

static ad_real numbered_by_the_turn(const ad_real *x)
{
    ad_real y = x[0], values[101];
    ad_table *table;
    OK(ad_consts(values, uniform(101, 0, 1), 101));
    OK(ad_table_new(values, 101, &table));
    ad_for(0, 100, &y, 1, draw_a_pair, table);
    ad_table_free(table);
    return y;
}

TEST(program_control, what_the_turn_numbers_needs_no_check)
{
    const char *text =
        program_text(compiled_at(numbered_by_the_turn, DOUBLES(1), 1), AD_FORMAT_LISTING);
    cr_assert_eq(occurrences(text, "check"), 0, "%s", text);
    CONTAINS(text, "random_normal 1");
}

TEST(program_control, a_loop_that_no_result_needs_takes_no_argument)
{
    ad_tape *tape = begun_tape();
    ad_real x = ad_input(1), y = ad_sin(x), other = ad_input(2);
    OK(ad_for(0, other, &other, 1, add_turn, NULL));
    OK(ad_tape_end(tape));
    ad_program *refused;
    FAILS(ad_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&other, 1}), NULL, &refused),
          AD_ERROR_ARGUMENT, "not among the arguments");
    compiled(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1}));
}

static int negate(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    y[0] = -x[0];
    return 0;
}

static int negate_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                           const double *y_adjoint, size_t m, void *user)
{
    (void)x, (void)y;
    return negate(y_adjoint, m, x_adjoint, n, user);
}

static void call_negate(ad_real turn, ad_real *state, void *is_replayable)
{
    (void)turn;
    const ad_external_spec spec = {.name = "negate",
                                   .forward = negate,
                                   .pullback = negate_pullback,
                                   .replayable = *(bool *)is_replayable};
    ad_external(&spec, state, 1, state, 1);
}

TEST(program_control, an_external_function_in_a_body_must_be_replayable_even_if_no_turn_calls_it)
{
    ad_tape *tape = new_tape();
    ad_real x[2], y;
    ad_program *refused;
    for (int is_replayable = 0; is_replayable < 2; is_replayable++) {
        OK(ad_tape_begin(tape));
        OK(ad_inputs(x, DOUBLES(0, 5), 2));
        y = x[1];
        OK(ad_for(0, x[0], &y, 1, call_negate, &(bool){is_replayable}));
        OK(ad_tape_end(tape));
        if (!is_replayable)
            FAILS(ad_compile(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}), NULL, &refused),
                  AD_ERROR_UNSUPPORTED, "\"negate\" holds only at the recorded point");
    }
    const replay run = replay_rows(compiled(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1})), AD_HOST,
                                   DOUBLES(3, 5, 2, 7), 2, 2, 1);
    ALL_SAME(run.y, -5, 7);
    ALL_SAME(run.gradient, 0, -1, 0, 1);
}

TEST(program_control, tangents_that_followed_the_recorded_turns_are_not_compiled)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2);
    ad_real y = ad_tangents_attach(x, (ad_real[]){ad_const(1)}, 1), tangent;
    OK(ad_if(ad_gt(x, 0), &y, 1, square_state, NULL, NULL));
    OK(ad_tangents_read(y, &tangent, 1));
    OK(ad_tape_end(tape));
    ad_program *refused;
    FAILS(ad_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&tangent, 1}), NULL, &refused),
          AD_ERROR_UNSUPPORTED, "ad_program_jvp");
}

/* The entry that x[1] picks, times x[0]^2. The tangents are those of x[0]. */
static ad_status compile_tangent(int entry_with_tangents, ad_program **program)
{
    ad_tape *tape = begun_tape();
    ad_real x[2], tangent;
    OK(ad_inputs(x, DOUBLES(2, 0), 2));
    const ad_real moving = ad_tangents_attach(x[0], (ad_real[]){ad_const(1)}, 1);
    ad_table *table;
    OK(ad_table_new((ad_real[]){ad_const(3), entry_with_tangents == 1 ? moving : x[0]}, 2, &table));
    if (entry_with_tangents == 2)
        OK(ad_table_set(table, ad_sub(1, x[1]), moving));
    ad_real y = ad_table_get(table, x[1]);
    ad_table_free(table);
    OK(ad_if(x[1], &y, 1, square_state, NULL, NULL));
    OK(ad_tangents_read(ad_mul(y, ad_mul(moving, moving)), &tangent, 1));
    OK(ad_tape_end(tape));
    return ad_compile(tape, AD_SPANS({x, 2}), AD_SPANS({&tangent, 1}), NULL, program);
}

TEST(program_control, tangents_that_pass_by_the_calls_and_tables_are_compiled)
{
    ad_program *program;
    FAILS(compile_tangent(1, &program), AD_ERROR_UNSUPPORTED, "ad_program_jvp");
    FAILS(compile_tangent(2, &program), AD_ERROR_UNSUPPORTED, "ad_program_jvp");
    OK(compile_tangent(0, &program));
    const replay run = replay_rows(program, AD_HOST, DOUBLES(4, 0, 5, 1), 2, 2, 1);
    ad_program_free(program);
    ALL_SAME(run.y, 24, 250);
    ALL_SAME(run.gradient, 6, 0, 150, 0);
}
