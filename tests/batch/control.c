/* Batches of programs with loops, branches and tables, against the tape. */
#include "summaries.h"

EXECUTOR_SUITE(batch_control)

enum {
    ENTRIES = 40, /* of the first argument, which is a table */
    COLUMNS = 2   /* of the second */
};

/* A function of a table and of the item's own columns. */
typedef ad_real item_function(const ad_real *entries, const ad_real *x);

typedef struct walk {
    const ad_table *table;
    ad_real rate;
} walk;

static void damp(ad_real *state, void *user)
{
    state[0] = ad_mul(state[0], ad_cos(((const walk *)user)->rate));
}

/* The index depends on the state, so each item reads its own entries. */
static void take_step(ad_real turn, ad_real *state, void *user)
{
    const walk *w = user;
    const ad_real place = ad_fmin(ad_floor(ad_mul(ad_fabs(state[0]), 10)), ENTRIES - 1);
    const ad_real push = ad_mul(ad_table_get(w->table, place), ad_table_get(w->table, turn));
    state[0] = ad_add(ad_mul(ad_sin(state[0]), w->rate), push);
    ad_if(ad_gt(state[0], 0.9), state, 1, damp, NULL, user);
    state[1] = ad_add(state[1], ad_mul(state[0], state[0]));
}

/* Takes x[1] steps. */
static ad_real walked(const ad_real *entries, const ad_real *x)
{
    ad_table *table;
    ad_table_new(entries, ENTRIES, &table);
    ad_real state[] = {x[0], ad_const(0)};
    ad_for(0, x[1], state, 2, take_step, &(walk){.table = table, .rate = x[0]});
    ad_table_free(table);
    return ad_add(state[0], state[1]);
}

static const ad_program *program_of(item_function *function, const double *x)
{
    ad_real entries[ENTRIES], columns[COLUMNS];
    ad_tape *tape = begun_tape();
    OK(ad_tape_set_max_turns(tape, 1000));
    OK(ad_inputs(entries, filled(ENTRIES, 0.5), ENTRIES));
    OK(ad_inputs(columns, x, COLUMNS));
    const ad_real y = function(entries, columns);
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({entries, ENTRIES}, {columns, COLUMNS}), AD_SPANS({&y, 1}));
}

/* The results for all items, with a row for each. */
typedef struct outputs {
    double *y, *of_entries, *of_x;
} outputs;

/* `stride` is 0 if the items share their entries. An item that the tape refuses gets NaN. */
static outputs on_tape(item_function *function, const double *entries, size_t stride,
                       const double *x, size_t items)
{
    const outputs want = {.y = filled(items, NAN),
                          .of_entries = filled(items * ENTRIES, NAN),
                          .of_x = filled(items * COLUMNS, NAN)};
    ad_tape *tape = new_tape();
    OK(ad_tape_set_max_turns(tape, 1000));
    for (size_t i = 0; i < items; i++) {
        ad_real table[ENTRIES], columns[COLUMNS];
        OK(ad_tape_begin(tape));
        OK(ad_inputs(table, entries + i * stride, ENTRIES));
        OK(ad_inputs(columns, x + i * COLUMNS, COLUMNS));
        const ad_real y = function(table, columns);
        if (ad_tape_end(tape) != AD_OK)
            continue;
        want.y[i] = ad_peek(y);
        OK(ad_grad(tape, y, table, ENTRIES, want.of_entries + i * ENTRIES));
        OK(ad_grad(tape, y, columns, COLUMNS, want.of_x + i * COLUMNS));
    }
    return want;
}

/* The sums of the columns, without the rows that are NaN. */
static double *column_sums(const double *rows, size_t items, size_t width)
{
    double *sums = filled(width, 0);
    for (size_t e = 0; e < items * width; e++)
        sums[e % width] += isnan(rows[e]) ? 0 : rows[e];
    return sums;
}

/* Item i takes i % 13 steps. */
static double *walkers(size_t items)
{
    double *x = uniform(items * COLUMNS, 0.2, 1.5);
    for (size_t i = 0; i < items; i++)
        x[i * COLUMNS + 1] = (double)(i % 13);
    return x;
}

typedef struct views {
    ad_view *entries, *x, *y;
} views;

static views views_of(ad_space space, const double *entries, bool shared, const double *x,
                      int64_t items, int layout)
{
    const ad_view_spec rows = {AD_SHAPE(items, ENTRIES), .space = space, .adjoint = true};
    const views v = {
        .entries = shared ? VIEW(entries, AD_SHAPE(ENTRIES), .space = space, .adjoint = true)
                          : laid_out(entries, layout, rows),
        .x = laid_out(x, layout,
                      (ad_view_spec){AD_SHAPE(items, COLUMNS), .space = space, .adjoint = true}),
        .y = dirtied(VIEW(NULL, AD_SHAPE(items, 1), .space = space))};
    dirtied(adjoint_view(v.entries));
    dirtied(adjoint_view(v.x));
    return v;
}

static ad_status run(const ad_program *program, views v, ad_batch_options options)
{
    return ad_batch_grad(program, AD_VIEWS(v.entries, v.x), AD_VIEWS(v.y), &options);
}

static void check_outputs(views v, outputs want, size_t items)
{
    ALL_NEAR(values_of(v.y), want.y, items, 1e-11);
    ALL_NEAR(adjoints_of(v.x), want.of_x, items * COLUMNS, 1e-9);
    if (ad_view_describe(v.entries)->rank == 1)
        ALL_NEAR(adjoints_of(v.entries), column_sums(want.of_entries, items, ENTRIES), ENTRIES,
                 1e-9);
    else
        ALL_NEAR(adjoints_of(v.entries), want.of_entries, items * ENTRIES, 1e-9);
}

EXECUTOR_TEST(batch_control, shared_and_per_item_tables_have_the_gradients_of_the_tape)
{
    const size_t items = 301;
    const ad_program *program = program_of(walked, DOUBLES(1, 2));
    const double *entries = uniform(items * ENTRIES, 0.1, 1), *x = walkers(items);
    for (int shared = 0; shared < 2; shared++) {
        const outputs want = on_tape(walked, entries, shared ? 0 : ENTRIES, x, items);
        for (int layout = 0; layout < LAYOUTS; layout++) {
            const views v = views_of(space, entries, shared, x, (int64_t)items, layout);
            OK(run(program, v, (ad_batch_options){0}));
            check_outputs(v, want, items);
        }
    }
}

EXECUTOR_TEST(batch_control, flagged_items_have_nan_rows_and_leave_the_others_right)
{
    const size_t items = 70;
    const ad_program *program = program_of(walked, DOUBLES(1, 2));
    const double *entries = uniform(items * ENTRIES, 0.1, 1);
    double *x = walkers(items);
    const double counts[] = {-1, 2.5, NAN, ENTRIES + 1, 1e9};
    const int32_t causes[] = {AD_ITEM_BAD_COUNT, AD_ITEM_BAD_COUNT, AD_ITEM_BAD_COUNT,
                              AD_ITEM_BAD_INDEX, AD_ITEM_ENDLESS};
    int32_t *statuses = zeroed(items, sizeof *statuses);
    for (size_t k = 0; k < COUNT(counts); k++) {
        x[(3 + 16 * k) * COLUMNS + 1] = counts[k];
        statuses[3 + 16 * k] = causes[k];
    }
    for (int shared = 0; shared < 2; shared++) {
        const views v = views_of(space, entries, shared, x, (int64_t)items, 0);
        ad_batch_report report;
        const ad_batch_options options = {.status = status_view(space, (int64_t)items),
                                          .report = &report};
        FAILS(run(program, v, options), AD_ERROR_DIVERGED,
              "5 of 70 items have NaN rows and are in no sum: an item used an index");
        cr_expect(report.diverged == 5 && report.nonfinite == 0);
        cr_expect_arr_eq(values_of(options.status), statuses, items * sizeof *statuses);
        check_outputs(v, on_tape(walked, entries, shared ? 0 : ENTRIES, x, items), items);
    }
}

EXECUTOR_TEST(batch_control, a_shared_table_has_the_same_bits_for_any_threads_and_parts)
{
    const int64_t items = 2000, cut = (int64_t)3 * AD_BATCH_GRAIN;
    const ad_program *program = program_of(walked, DOUBLES(1, 2));
    const double *entries = uniform(ENTRIES, 0.1, 1);
    double *x = walkers((size_t)items);
    x[1] = -1;
    const views v = views_of(space, entries, true, x, items, 0);
    FAILS(run(program, v, (ad_batch_options){.threads = 1}), AD_ERROR_DIVERGED, "loop bounds");
    const double *whole = adjoints_of(v.entries);
    SCOPED_SUMMARY summary = new_summary();
    SCOPED_SUMMARY merged = new_summary();
    const ad_batch_options others[] = {
        {.threads = 3}, {.offload = space == AD_CUDA}, {.summary = summary}};
    for (size_t k = 0; k < COUNT(others); k++) {
        dirtied(adjoint_view(v.entries));
        FAILS(run(program, v, others[k]), AD_ERROR_DIVERGED, "loop bounds");
        cr_expect(same_bits(adjoints_of(v.entries), whole, ENTRIES), "options %zu", k);
    }
    double means[2][ENTRIES], errors[2][ENTRIES];
    OK(ad_summary_adjoint(summary, 0, means[0], errors[0]));
    for (int64_t first = 0; first < items; first += cut) {
        const views part = views_of(space, entries, true, x + first * COLUMNS,
                                    first + cut < items ? cut : items - first, 0);
        const ad_status status =
            run(program, part, (ad_batch_options){.first_item = first, .summary = summary});
        cr_expect_eq(status, first ? AD_OK : AD_ERROR_DIVERGED);
        OK(merge(merged, summary));
    }
    OK(ad_summary_adjoint(merged, 0, means[1], errors[1]));
    cr_expect(same_bits(means[0], means[1], ENTRIES) && same_bits(errors[0], errors[1], ENTRIES));

    const double *rows = on_tape(walked, entries, 0, x, (size_t)items).of_entries;
    const double count = (double)items - 1;
    for (size_t e = 0; e < ENTRIES; e++) {
        double squares = 0;
        for (size_t i = 1; i < (size_t)items; i++)
            squares += pow(rows[i * ENTRIES + e] - means[0][e], 2);
        NEAR(errors[0][e], sqrt(squares / (count - 1) / count), 1e-9);
    }
}

static ad_real is_positive(const ad_real *state, void *user)
{
    (void)user;
    return ad_gt(state[0], 0);
}

/* After its last turn an item would take the logarithm of a negative number. */
static void count_down(ad_real turn, ad_real *state, void *user)
{
    (void)turn;
    const ad_real *step = user;
    state[1] = ad_mul(ad_cos(state[1]), ad_add(ad_log(state[0]), ad_sqrt(state[0])));
    state[0] = ad_sub(state[0], *step);
}

static ad_real counted_down(const ad_real *entries, const ad_real *x)
{
    (void)entries;
    ad_real state[] = {x[0], ad_const(1)}, step = x[1];
    ad_while(is_positive, state, 2, count_down, &step);
    return state[1];
}

/* With a passive table, few columns are active, so forward mode may be chosen. */
EXECUTOR_TEST(batch_control, items_that_have_left_a_loop_take_no_nan_from_its_later_turns)
{
    const size_t items = 100;
    const ad_program *program = program_of(counted_down, DOUBLES(1, 0.3));
    double *x = uniform(items * COLUMNS, 0.1, 3);
    x[0] = -1;              /* takes no turn */
    x[5 * COLUMNS + 1] = 0; /* never ends */
    const double *entries = filled(ENTRIES, 1);
    const outputs want = on_tape(counted_down, entries, 0, x, items);
    views v = views_of(space, entries, true, x, (int64_t)items, 0);
    for (int passive = 0; passive < 2; passive++) {
        ad_batch_report report;
        FAILS(run(program, v, (ad_batch_options){.report = &report}), AD_ERROR_DIVERGED,
              "ad_tape_set_max_turns");
        cr_expect(report.diverged == 1 && report.nonfinite == 0);
        ALL_NEAR(values_of(v.y), want.y, items, 1e-11);
        ALL_NEAR(adjoints_of(v.x), want.of_x, items * COLUMNS, 1e-9);
        dirtied(adjoint_view(v.x));
        v.entries = VIEW(entries, AD_SHAPE(ENTRIES), .space = space);
    }
}

/* The same walk, but its path also branches on the first column. */
static ad_real branched(const ad_real *entries, const ad_real *x)
{
    const double sign = ad_is_lt(x[0], 1) ? 1 : -1;
    return ad_mul(walked(entries, x), sign);
}

EXECUTOR_TEST(batch_control, an_item_that_has_failed_a_guard_enters_no_loop)
{
    const ad_program *program = program_of(branched, DOUBLES(0.5, 2));
    const views v =
        views_of(space, filled(ENTRIES, 0.5), true, DOUBLES(0.5, 3, 2, 3, 2, -1, 0.5, -1), 4, 0);
    const ad_batch_options options = {.status = status_view(space, 4)};
    FAILS(run(program, v, options), AD_ERROR_DIVERGED, "loop bounds");
    const int32_t statuses[] = {AD_ITEM_OK, AD_ITEM_DIVERGED, AD_ITEM_DIVERGED, AD_ITEM_BAD_COUNT};
    cr_expect_arr_eq(values_of(options.status), statuses, sizeof statuses);
}

static void as_model(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    item_function *const *function = user;
    results[0][0] = (*function)(arguments[0], arguments[1]);
}

/* Its second round runs a list of the items, with their rows of the table. */
EXECUTOR_TEST(batch_control, a_model_replays_loops_on_each_path_and_flags_bad_items)
{
    const size_t items = 200;
    item_function *function = branched;
    ad_model *model = new_model(as_model, (void *)&function, AD_WIDTHS(ENTRIES, COLUMNS), 1, 0);
    const double *entries = uniform(items * ENTRIES, 0.1, 1);
    double *x = walkers(items);
    for (int shared = 0; shared < 2; shared++) {
        const views v = views_of(space, entries, shared, x, (int64_t)items, 0);
        ad_batch_report report;
        OK(ad_model_grad(model, AD_VIEWS(v.entries, v.x), AD_VIEWS(v.y),
                         &(ad_batch_options){.report = &report}));
        cr_expect(report.paths == 2 && report.scalar_items == 0);
        check_outputs(v, on_tape(branched, entries, shared ? 0 : ENTRIES, x, items), items);
    }
    /* No path can be recorded at the first six. */
    for (size_t i = 0; i < 6; i++)
        x[i * COLUMNS + 1] = -1;
    x[150 * COLUMNS + 1] = ENTRIES + 1;
    x[151 * COLUMNS + 1] = 1e9;
    const views v = views_of(space, entries, true, x, (int64_t)items, 0);
    ad_batch_report report;
    const ad_batch_options options = {.status = status_view(space, (int64_t)items),
                                      .report = &report};
    FAILS(ad_model_grad(model, AD_VIEWS(v.entries, v.x), AD_VIEWS(v.y), &options),
          AD_ERROR_DIVERGED, "index");
    cr_expect(report.diverged == 8 && report.scalar_items == 8 && report.nonfinite == 0);
    check_outputs(v, on_tape(branched, entries, 0, x, items), items);
    const int32_t *statuses = (const int32_t *)values_of(options.status);
    cr_expect(statuses[0] == AD_ITEM_BAD_COUNT && statuses[6] == AD_ITEM_OK &&
              statuses[150] == AD_ITEM_BAD_INDEX && statuses[151] == AD_ITEM_ENDLESS);
}

/* Looks the item's column up in the user's four constants. */
static void look_up_constant(const ad_real *const *arguments, ad_real *const *results, void *user)
{
    ad_table *table;
    ad_table_new(user, 4, &table);
    results[0][0] = ad_table_get(table, arguments[0][0]);
    ad_table_free(table);
}

EXECUTOR_TEST(batch_control, a_model_tells_paths_apart_by_their_constant_tables)
{
    ad_real constants[] = {ad_const(3), ad_const(1), ad_const(4), ad_const(1)};
    ad_model *model = new_model(look_up_constant, constants, AD_WIDTHS(1), 1, 0);
    ad_view *x = VIEW(DOUBLES(0, 1, 2, 3), AD_SHAPE(4, 1), .space = space);
    ad_view *y = VIEW(NULL, AD_SHAPE(4, 1), .space = space);
    OK(ad_model_eval(model, AD_VIEWS(x), AD_VIEWS(y), NULL));
    ALL_SAME(values_of(y), 3, 1, 4, 1);
    constants[2] = ad_const(9);
    OK(ad_model_eval(model, AD_VIEWS(x), AD_VIEWS(y), NULL));
    ALL_SAME(values_of(y), 3, 1, 9, 1);
}

static void add_entry(ad_real turn, ad_real *state, void *user)
{
    state[0] = ad_add(state[0], ad_sqrt(ad_table_get(user, turn)));
}

/* The sum of the roots of the first x[1] entries. */
static ad_real summed_roots(const ad_real *entries, const ad_real *x)
{
    ad_table *table;
    ad_table_new(entries, ENTRIES, &table);
    ad_real sum = ad_const(0);
    ad_for(0, x[1], &sum, 1, add_entry, table);
    ad_table_free(table);
    return sum;
}

EXECUTOR_TEST(batch_control, an_infinite_entry_of_a_tables_adjoint_flags_only_its_own_item)
{
    const ad_program *program = program_of(summed_roots, DOUBLES(0, 2));
    double *entries = filled((size_t)2 * ENTRIES, 4);
    entries[2] = entries[ENTRIES + 2] = 0;
    for (int shared = 0; shared < 2; shared++) {
        const views v = views_of(space, entries, shared, DOUBLES(0, 2, 0, 3), 2, 0);
        const ad_batch_options options = {.status = status_view(space, 2)};
        OK(run(program, v, options));
        const int32_t statuses[] = {AD_ITEM_OK, AD_ITEM_NONFINITE};
        cr_expect_arr_eq(values_of(options.status), statuses, sizeof statuses);
        ALL_SAME(values_of(v.y), 4, 4);
        SAME(((double *)adjoints_of(v.entries))[2], shared ? INFINITY : 0);
    }
}

EXECUTOR_TEST(batch_control, a_table_may_hold_any_type_but_no_integer_that_a_double_would_round)
{
    const ad_program *program = program_of(summed_roots, DOUBLES(0, 2));
    const float narrow[ENTRIES] = {1, 4, 9};
    const int32_t small[ENTRIES] = {1, 4, 9};
    const int64_t wide[ENTRIES] = {1, 4, 9, INT64_C(1) << 53};
    ad_view *tables[] = {VIEW(narrow, AD_SHAPE(ENTRIES), .space = space, .type = AD_FLOAT32),
                         VIEW(small, AD_SHAPE(1, ENTRIES), .space = space, .type = AD_INT32),
                         VIEW(wide, AD_SHAPE(ENTRIES), .space = space, .type = AD_INT64)};
    ad_view *x = VIEW(DOUBLES(0, 3), AD_SHAPE(1, COLUMNS), .space = space);
    ad_view *y = VIEW(NULL, AD_SHAPE(1), .space = space);
    for (size_t t = 0; t < COUNT(tables); t++) {
        OK(ad_batch_eval(program, AD_VIEWS(tables[t], x), AD_VIEWS(dirtied(y)), NULL));
        ALL_SAME(values_of(y), 6);
    }
    OK(write_view(x, DOUBLES(0, 4)));
    FAILS(ad_batch_eval(program, AD_VIEWS(tables[2], x), AD_VIEWS(y), NULL), AD_ERROR_ARGUMENT,
          "2^53");
}

static int checked_root(const double *x, size_t n, double *y, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    y[0] = sqrt(x[0]);
    return x[0] < 0;
}

static int checked_root_pullback(const double *x, double *x_adjoint, size_t n, const double *y,
                                 const double *y_adjoint, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    x_adjoint[0] = y_adjoint[0] / (2 * y[0]);
    return x[0] < 0;
}

/* Only an index that is out of range gives the user's function a negative number. */
static void add_called_root(ad_real turn, ad_real *state, void *user)
{
    static const ad_external_spec spec = {.name = "root",
                                          .forward = checked_root,
                                          .pullback = checked_root_pullback,
                                          .replayable = 1};
    const ad_real index = ad_sub(state[1], turn);
    const ad_real square = ad_add(ad_table_get(user, index), ad_mul(index, 10));
    ad_real root;
    ad_external(&spec, &square, 1, &root, 1);
    state[0] = ad_add(state[0], root);
}

static ad_real called_roots(const ad_real *entries, const ad_real *x)
{
    ad_table *table;
    ad_table_new(entries, ENTRIES, &table);
    ad_real state[] = {ad_const(0), x[0]};
    ad_for(0, x[1], state, 2, add_called_root, table);
    ad_table_free(table);
    return state[0];
}

TEST(batch_control, a_users_function_is_not_called_for_an_item_that_has_failed_in_that_turn)
{
    const double *entries = uniform(ENTRIES, 1, 2), x[] = {5, 3, 1, 3, 7, 8};
    const views v = views_of(AD_HOST, entries, true, x, 3, 0);
    FAILS(run(program_of(called_roots, x), v, (ad_batch_options){0}), AD_ERROR_DIVERGED, "index");
    check_outputs(v, on_tape(called_roots, entries, 0, x, 3), 3);
}
