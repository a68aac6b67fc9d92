/* Tables on the plain tape. */
#include "cases.h"

#include <pthread.h>

static ad_table *constants(const double *numbers, size_t size)
{
    ad_real *values = zeroed(size, sizeof *values);
    ad_table *table;
    OK(ad_consts(values, numbers, size));
    OK(ad_table_new(values, size, &table));
    return table;
}

TEST(tables, a_search_finds_the_last_interval_that_starts_at_or_before_x)
{
    ad_table *knots = constants(DOUBLES(-INFINITY, 1, 2, 2, 2, 4), 6);
    const double x[] = {-INFINITY, 0.5, 1, 1.5, 2, 4, INFINITY, NAN};
    double found[COUNT(x)];
    for (size_t i = 0; i < COUNT(x); i++)
        found[i] = ad_value(ad_table_search(knots, x[i]));
    ALL_SAME(found, 0, 0, 1, 1, 4, 4, 4, 0);
    ad_table_free(knots);
}

static ad_status search_on_a_tape(const ad_table *knots)
{
    ad_tape *tape = begun_tape();
    ad_table_search(knots, ad_input(1));
    return ad_tape_end(tape);
}

TEST(tables, knots_out_of_order_are_refused_until_they_are_mended)
{
    ad_table *knots = constants(DOUBLES(0, 3, 2, 4), 4), *one = constants(DOUBLES(0), 1);
    FAILS(search_on_a_tape(knots), AD_ERROR_ARGUMENT, "knot 1 is 3, and the next is 2");
    OK(ad_table_set(knots, 1, 1));
    OK(search_on_a_tape(knots));
    OK(ad_table_set(knots, 3, NAN));
    FAILS(search_on_a_tape(knots), AD_ERROR_ARGUMENT, "not in order");
    FAILS(search_on_a_tape(one), AD_ERROR_ARGUMENT, "two or more");
    ad_table_free(knots);
    ad_table_free(one);
}

TEST(tables, an_index_that_is_no_position_fails_every_access)
{
    ad_table *table = constants(DOUBLES(1, 2, 3), 3);
    const double bad[] = {-1, 3, 0.5, NAN, INFINITY, 1e300};
    ad_tape *tape = new_tape();
    for (size_t i = 0; i < COUNT(bad); i++) {
        OK(ad_tape_begin(tape));
        cr_assert(isnan(ad_value(ad_table_get(table, ad_input(bad[i])))));
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "for a table of 3 entries");
        FAILS(ad_table_set(table, bad[i], 0), AD_ERROR_ARGUMENT, "out of range");
        FAILS(ad_table_add(table, bad[i], 1), AD_ERROR_ARGUMENT, "out of range");
    }
    SAME(ad_value(ad_table_get(table, -0.0)), 1);
    ad_table_free(table);
}

TEST(tables, bad_arguments_are_refused)
{
    ad_table *table;
    FAILS(ad_table_new(NULL, 1, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_table_new(NULL, 0, &table), AD_ERROR_ARGUMENT, "0 entries");
    FAILS(ad_table_new(NULL, SIZE_MAX, &table), AD_ERROR_LIMIT, "entries");
    cr_assert_null(table);
    FAILS(ad_table_set(NULL, 0, 0), AD_ERROR_ARGUMENT, "NULL");
    cr_assert(isnan(ad_value(ad_table_get(NULL, 0))) && isnan(ad_value(ad_table_search(NULL, 0))));
    ad_table_free(NULL);
}

TEST(tables, a_table_of_an_earlier_recording_is_stale_but_can_be_read_outside_one)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1);
    ad_table *active, *computed = constants(DOUBLES(5, 6), 2), *refused;
    OK(ad_table_new((ad_real[]){ad_const(4), x}, 2, &active));
    OK(ad_table_set(computed, x, 7));
    OK(ad_tape_end(tape));
    SAME(ad_value(ad_table_get(active, 1)), 1);
    SAME(ad_value(ad_table_get(computed, 1)), 7);
    FAILS(ad_table_set(computed, 0, 0), AD_ERROR_STALE, "a table is stale");
    for (int which = 0; which < 2; which++) {
        OK(ad_tape_begin(tape));
        ad_table_get(which ? active : computed, 0);
        FAILS(ad_tape_end(tape), AD_ERROR_STALE, "a table is stale");
    }
    OK(ad_tape_begin(tape));
    FAILS(ad_table_new(&x, 1, &refused), AD_ERROR_STALE, "stale");
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "stale");
    ad_table_free(active);
    ad_table_free(computed);
}

static void write_square(ad_real i, ad_real *state, void *table)
{
    (void)state;
    ad_table_set(table, i, ad_mul(i, i));
}

TEST(tables, a_table_that_a_loop_fills_with_constants_serves_later_recordings)
{
    ad_tape *tape = begun_tape();
    ad_table *squares;
    OK(ad_table_new(NULL, 10, &squares));
    OK(ad_for(0, 10, NULL, 0, write_square, squares));
    OK(ad_tape_end(tape));
    OK(ad_tape_begin(tape));
    SAME(ad_value(ad_table_get(squares, ad_input(7))), 49);
    OK(ad_tape_end(tape));
    ad_table_free(squares);
}

TEST(tables, a_large_table_of_constants_takes_none_of_a_recordings_memory)
{
    const size_t size = 1000000;
    ad_table *table = constants(counting(size), size);
    ad_tape *tape = new_tape();
    OK(ad_tape_set_limits(tape, 0, 4096));
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(765432.5);
    SAME(ad_peek(ad_table_get(table, ad_table_search(table, x))), 765432);
    OK(ad_tape_end(tape));
    cr_assert_eq(tape_stats(tape, NULL).nodes, 3);
    ad_table_free(table);
}

static void add_entry(ad_real i, ad_real *state, void *table)
{
    state[0] = ad_add(state[0], ad_mul(state[1], ad_table_get(table, i)));
}

/* Returns the table if each of many recordings has the right derivative. */
static void *record_many_times(void *table)
{
    ad_tape *tape = ad_tape_new();
    bool is_right = true;
    for (int repeat = 0; repeat < 500; repeat++) {
        ad_tape_begin(tape);
        const ad_real x = ad_input(2);
        ad_real state[] = {ad_table_get(table, x), x};
        ad_for(0, 4, state, 2, add_entry, table);
        double derivative;
        is_right &= ad_tape_end(tape) == AD_OK &&
                    ad_grad(tape, state[0], &x, 1, &derivative) == AD_OK && derivative == 6;
    }
    ad_tape_free(tape);
    return is_right ? table : NULL;
}

TEST(tables, many_threads_may_read_one_table_of_constants)
{
    ad_table *table = constants(counting(4), 4);
    pthread_t threads[4];
    for (size_t t = 0; t < COUNT(threads); t++)
        cr_assert_eq(pthread_create(&threads[t], NULL, record_many_times, table), 0);
    for (size_t t = 0; t < COUNT(threads); t++) {
        void *result;
        pthread_join(threads[t], &result);
        cr_assert_eq(result, table);
    }
    ad_table_free(table);
}

static void make_table(ad_real *state, void *table)
{
    ad_table_new(state, 1, (ad_table **)table);
}

static void read_first_entry(ad_real *state, void *table)
{
    state[0] = ad_table_get(*(ad_table **)table, 0);
}

TEST(tables, a_table_that_a_body_made_is_stale_outside_it)
{
    ad_tape *tape = new_tape();
    for (int place = 0; place < 3; place++) {
        OK(ad_tape_begin(tape));
        ad_real x = ad_input(1);
        ad_table *table;
        const ad_status status =
            ad_if(x, &x, 1, make_table, place == 0 ? read_first_entry : NULL, (void *)&table);
        cr_assert_eq(status, place == 0 ? AD_ERROR_STALE : AD_OK);
        if (place == 1)
            ad_if(x, &x, 1, read_first_entry, NULL, (void *)&table);
        ad_table_get(table, 0);
        FAILS(ad_tape_end(tape), AD_ERROR_STALE, "table is stale");
        ad_table_free(table);
    }
}
