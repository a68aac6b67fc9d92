/* What can go wrong in a body's inner loops, branches and tables, and what protects against it. */
#include "by_items.h"

EXECUTOR_SUITE(loop_region_faults)

enum {
    ROWS = 21,
    COLUMNS = 70
};

static ad_status run(item_function body, ad_space space)
{
    scene o = new_scene(space, ROWS, COLUMNS, AD_INT32);
    return run_items(body, &o, &(ad_real){0});
}

static double value_of(item_function body, ad_space space)
{
    scene o = new_scene(space, ROWS, COLUMNS, AD_INT32);
    ad_real sum;
    OK(run_items(body, &o, &sum));
    return ad_value(sum);
}

#define SUMMING(name, begin, end, turn)                                                            \
    ITEM(name)                                                                                     \
    {                                                                                              \
        return SUM(begin, end, turn);                                                              \
    }

TURN(count)
{
    t[0] = ad_add(t[0], 1);
}

TURN(add_x)
{
    t[0] = ad_add(t[0], ad_load(o->x, k));
}

TURN(add_x_in_range)
{
    t[0] = ad_add(t[0], ad_select(ad_lt(k, COLUMNS), ad_gt(ad_load(o->x, k), 0), 0));
}

TURN(keep_last)
{
    t[0] = ad_gt(ad_load(o->x, ad_sub(k, 5)), 0);
}

TURN(clear_row)
{
    ad_store(o->b, o->i, k, 0);
}

SUMMING(past_the_end, 0, ad_add(o->i, COLUMNS - ROWS + 2), add_x)
SUMMING(up_to_the_end, 0, ad_add(o->i, COLUMNS - ROWS + 1), add_x)
SUMMING(protected_by_select, 0, ad_add(o->i, COLUMNS), add_x_in_range)
SUMMING(overwritten, 0, ad_add(o->i, 6), keep_last)
SUMMING(bound_out_of_range, 0, ad_load(o->starts, ad_add(o->i, 2)), count)
SUMMING(stores_past_the_end, 0, ad_add(o->i, COLUMNS), clear_row)

ITEM(unused_sum)
{
    return ad_select(ad_lt(o->i, 3), ad_gt(past_the_end(o), 0), 0);
}

ITEM(through_a_table)
{
    ad_table_new(NULL, 2, &o->table);
    ad_table_set(o->table, ad_fmod(o->i, 2), ad_gt(ad_load(o->y, ad_add(o->i, 1)), -2));
    const ad_real value = ad_table_get(o->table, o->j);
    ad_table_free(o->table);
    return value;
}

ITEM(through_unread_entry)
{
    o->j = ad_const(1); /* the last item, whose load is out of range, sets entry 0 */
    return through_a_table(o);
}

EXECUTOR_TEST(loop_region_faults, an_index_out_of_range_fails_only_where_its_element_is_needed)
{
    FAILS(run(past_the_end, space), AD_ERROR_ARGUMENT, "out of range");
    FAILS(run(bound_out_of_range, space), AD_ERROR_ARGUMENT, "out of range");
    FAILS(run(through_a_table, space), AD_ERROR_ARGUMENT, "out of range");
    OK(run(up_to_the_end, space));
    SAME(value_of(protected_by_select, space), ROWS * COLUMNS);
    SAME(value_of(overwritten, space), ROWS);
    SAME(value_of(unused_sum, space), 3);
    SAME(value_of(through_unread_entry, space), (int)(ROWS / 2));
}

EXECUTOR_TEST(loop_region_faults, a_store_out_of_range_touches_nothing)
{
    scene o = new_scene(space, ROWS, COLUMNS, AD_INT32);
    ad_view *wide =
        VIEW(filled((size_t)ROWS * 2 * COLUMNS, 7), AD_SHAPE(ROWS, 2L * COLUMNS), .space = space);
    o.b = PART(wide, AD_ALL, AD_SLICE(0, COLUMNS));
    FAILS(run_items(stores_past_the_end, &o, &(ad_real){0}), AD_ERROR_ARGUMENT, "out of range");
    const size_t half = (size_t)ROWS * COLUMNS;
    ALL_NEAR(values_of(PART(wide, AD_ALL, AD_SLICE(COLUMNS, 2L * COLUMNS))), filled(half, 7), half,
             0);
}

SUMMING(negative_count, o->i, 7, count)
SUMMING(fractional_bound, 0, ad_div(o->i, 2), count)
SUMMING(huge_count, 0, ad_mul(o->i, 1e9), count)

static ad_real is_below_item(const ad_real *t, void *o)
{
    return ad_ne(t[0], ad_sub(((scene *)o)->i, 3));
}

ITEM(endless)
{
    ad_real turns = ad_const(0);
    ad_while(is_below_item, &turns, 1, count, o);
    return turns;
}

ITEM(bad_look_up)
{
    ad_table_new((ad_real[]){ad_const(1), ad_const(2), o->s}, 3, &o->table);
    const ad_real value = ad_table_get(o->table, ad_sub(o->i, 3));
    ad_table_free(o->table);
    return value;
}

EXECUTOR_TEST(loop_region_faults, a_failed_check_fails_the_loop_with_its_cause)
{
    FAILS(run(negative_count, space), AD_ERROR_DIVERGED, "an end before its beginning");
    FAILS(run(fractional_bound, space), AD_ERROR_DIVERGED, "not whole numbers");
    FAILS(run(huge_count, space), AD_ERROR_DIVERGED, "limit on turns");
    FAILS(run(bad_look_up, space), AD_ERROR_DIVERGED, "index of a table");
    ad_tape *tape = new_tape();
    OK(ad_tape_set_max_turns(tape, 100));
    OK(ad_tape_begin(tape));
    FAILS(run(endless, space), AD_ERROR_DIVERGED, "did not end a loop");
    FAILS(ad_tape_end(tape), AD_ERROR_DIVERGED, "did not end a loop");
}

ITEM(under_where)
{
    ad_where_begin(ad_and(ad_ge(o->i, 3), ad_lt(o->i, 6)));
    const ad_real turns = ad_add(negative_count(o), endless(o));
    ad_store(o->y, o->i, ad_mul(ad_load(o->x, o->i), ad_add(turns, bad_look_up(o))));
    ad_for(0, COLUMNS, NULL, 0, clear_row, o);
    ad_where_end();
    return ad_const(0);
}

SIDE(do_all_that)
{
    const ad_real turns = ad_add(negative_count(o), endless(o));
    ad_store(o->y, o->i, ad_mul(ad_load(o->x, o->i), ad_add(turns, bad_look_up(o))));
    ad_for(0, COLUMNS, NULL, 0, clear_row, o);
}

ITEM(under_if)
{
    ad_if(ad_and(ad_ge(o->i, 3), ad_lt(o->i, 6)), NULL, 0, do_all_that, NULL, o);
    return ad_const(0);
}

ITEM(escapes_where)
{
    ad_where_begin(ad_lt(o->i, 7));
    const ad_real turns = negative_count(o);
    ad_where_end();
    return turns;
}

TURN(store_if_positive)
{
    const ad_real a = ad_load(o->a, o->i, k);
    ad_where_begin(ad_gt(a, 0));
    ad_store(o->b, o->i, k, ad_mul(ad_log(a), ad_load(o->b, o->i, k)));
    ad_store_add(o->y, o->i, ad_sqrt(a));
    ad_where_end();
}

TURN(store_by_select)
{
    const ad_real a = ad_load(o->a, o->i, k), b = ad_load(o->b, o->i, k);
    ad_store(o->b, o->i, k, ad_select(ad_gt(a, 0), ad_mul(ad_log(a), b), ad_mul(b, 1.0)));
    ad_store_add(o->y, o->i, ad_select(ad_gt(a, 0), ad_sqrt(a), 0));
}

SUMMING(where_in_loop, 0, COLUMNS, store_if_positive)
SUMMING(select_in_loop, 0, COLUMNS, store_by_select)

EXECUTOR_TEST(loop_region_faults, ad_where_protects_as_ad_if_does)
{
    agrees_with_items(under_if, space, ROWS, COLUMNS);
    agrees_with_loop(under_where, under_if, space, ROWS, COLUMNS);
    agrees_with_loop(where_in_loop, select_in_loop, space, ROWS, COLUMNS);
    SAME(value_of(escapes_where, space), NAN);
}

TURN(read_previous)
{
    ad_store(o->b, o->i, k, ad_load(o->b, o->i, ad_sub(k, 1)));
}

TURN(read_neighbour)
{
    ad_store(o->b, o->i, k, ad_load(o->b, k, o->i));
}

TURN(assign_shared)
{
    ad_store(o->x, k, o->i);
}

TURN(assign_own_twice)
{
    ad_store(o->b, o->i, ad_floor(ad_div(k, 2)), k);
}

TURN(leave_where_open)
{
    ad_where_begin(k);
}

TURN(leak)
{
    o->j = ad_load(o->x, k);
}

SUMMING(recurs_in_memory, 1, COLUMNS, read_previous)
SUMMING(transposes_in_place, 0, o->i, read_neighbour)
SUMMING(all_assign, 0, COLUMNS, assign_shared)
SUMMING(assigns_twice, 0, COLUMNS, assign_own_twice)

TURN(add_own)
{
    t[0] = ad_add(t[0], ad_load(o->b, o->i, k));
}

ITEM(loads_after_storing)
{
    ad_real sum = ad_const(0);
    ad_for(0, o->i, NULL, 0, clear_row, o);
    ad_for(0, COLUMNS, &sum, 1, add_own, o);
    return sum;
}

ITEM(where_crosses_loop)
{
    ad_for(0, COLUMNS, NULL, 0, leave_where_open, o);
    ad_where_end();
    return o->s;
}

ITEM(value_leaves_loop)
{
    ad_for(0, COLUMNS, NULL, 0, leak, o);
    return o->j;
}

EXECUTOR_TEST(loop_region_faults, races_and_misuse_are_refused_with_a_remedy)
{
    FAILS(run(recurs_in_memory, space), AD_ERROR_UNSUPPORTED, "state of ad_for");
    FAILS(run(loads_after_storing, space), AD_ERROR_UNSUPPORTED, "state of ad_for");
    FAILS(run(transposes_in_place, space), AD_ERROR_ARGUMENT, "is a race");
    FAILS(run(all_assign, space), AD_ERROR_ARGUMENT, "is assigned 21 times");
    FAILS(run(assigns_twice, space), AD_ERROR_ARGUMENT, "is assigned 2 times");
    cr_expect_neq(run(where_crosses_loop, space), AD_OK);
    cr_expect_neq(run(value_leaves_loop, space), AD_OK);
}

TURN(keep_own_id)
{
    t[0] = ad_select(ad_eq(k, o->i), ad_load(o->indices, k), t[0]);
}

TURN(add_id)
{
    t[0] = ad_add(t[0], ad_load(o->indices, k));
}

ITEM(copies_id)
{
    ad_real id = ad_const(0);
    ad_for(0, ad_add(o->i, 2), &id, 1, keep_own_id, o);
    ad_store(o->starts, o->i, id);
    return ad_const(0);
}

SUMMING(sums_ids, 0, o->i, add_id)

EXECUTOR_TEST(loop_region_faults, a_large_integer_is_carried_exactly_or_the_loop_fails)
{
    const int64_t ids[] = {INT64_MAX, -(INT64_C(1) << 60) - 1, 3, 4};
    scene o = {.rows = 3,
               .indices = VIEW(ids, AD_SHAPE(4), .space = space, .type = AD_INT64),
               .starts = VIEW(NULL, AD_SHAPE(3), .space = space, .type = AD_INT64)};
    OK(run_items(copies_id, &o, &(ad_real){0}));
    cr_expect_arr_eq(values_of(o.starts), ids, 3 * sizeof *ids);
    FAILS(run_items(sums_ids, &o, &(ad_real){0}), AD_ERROR_ARGUMENT, "2^53");
}

TURN(add_root)
{
    t[0] = ad_add(t[0], ad_acos(ad_load(o->a, o->i, k)));
}

ITEM(store_roots)
{
    ad_real sum = ad_const(0);
    ad_for(0, ad_add(o->i, 1), &sum, 1, add_root, o);
    ad_store(o->y, o->i, sum);
    return ad_const(0);
}

TURN(add_square_of_first)
{
    t[0] = ad_add(t[0], ad_select(ad_eq(k, 0), ad_powi(ad_load(o->y, k), 2), 0));
}

SUMMING(square_first, 0, ad_add(o->i, 1), add_square_of_first)

/* The derivative of acos(x)^2 at 1 is -2, which two loops cannot find, but they must not give 0. */
EXECUTOR_TEST(loop_region_faults, a_branch_point_in_an_inner_loop_is_not_silent)
{
    scene o = {.rows = 2,
               .a = VIEW(DOUBLES(1, 1, 1, 1), AD_SHAPE(2, 2), .space = space, .adjoint = true),
               .y = BLANK(2)};
    ad_tape *tape = begun_tape();
    ad_real loss;
    OK(run_items(store_roots, &o, &loss));
    OK(run_items(square_first, &o, &loss));
    end_and_sweep(tape, loss);
    ALL_SAME(adjoints_of(o.a), NAN, 0, 0, 0);
}

TURN(raise_to_entry)
{
    t[0] = ad_fmax(t[0], ad_load(o->a, o->i, k));
}

TURN(double_it)
{
    t[0] = ad_mul(t[0], 2);
}

typedef struct closure {
    scene scene;
    ad_turn_function turn;
} closure;

static void continue_accumulator(const ad_real *index, ad_real *terms, void *user)
{
    closure own = *(closure *)user;
    own.scene.i = index[0];
    ad_for(0, COLUMNS, terms, 1, own.turn, &own.scene);
}

static ad_status run_closure(scene o, ad_turn_function turn, ad_reduction reduction, ad_real *y)
{
    static const char type;
    return ad_closure_reduce(&type, AD_BOX({0, ROWS}), continue_accumulator, &(closure){o, turn},
                             &reduction, 1, NULL, y);
}

EXECUTOR_TEST(loop_region_faults, a_closure_may_carry_its_accumulator_as_its_reduction_allows)
{
    const scene o = new_scene(space, ROWS, COLUMNS, AD_INT32);
    ad_real y;
    OK(run_closure(o, count, AD_SUM, &y));
    SAME(ad_value(y), ROWS * COLUMNS);
    FAILS(run_closure(o, double_it, AD_SUM, &y), AD_ERROR_UNSUPPORTED, "accumulator 0");
    FAILS(run_closure(o, raise_to_entry, AD_SUM, &y), AD_ERROR_UNSUPPORTED, "accumulator 0");
    FAILS(run_closure(o, count, AD_MAXIMUM, &y), AD_ERROR_UNSUPPORTED, "accumulator 0");
    ad_tape *tape = begun_tape();
    OK(run_closure(o, raise_to_entry, AD_MAXIMUM, &y));
    end_and_sweep(tape, y);
    const double *a = values_of(o.a), *adjoints = adjoints_of(o.a);
    for (int k = 0; k < ROWS * COLUMNS; k++) {
        cr_assert_leq(a[k], ad_value(y));
        SAME(adjoints[k], a[k] == ad_value(y));
    }
}
