/* Loops that must be refused, such as races and indices out of range, and the advice that they
 * get. */
#include "shorthand.h"

EXECUTOR_SUITE(loop_refusals)

BODY(branch_on_the_index)
{
    if (ad_is_lt(i[0], 1))
        ad_store(o->out, i[0], 0);
}

BODY(read_an_element)
{
    ad_store(o->out, i[0], ad_value(ad_load(o->in, 0)));
}

BODY(index_a_plain_array)
{
    static const double data[] = {5, 6};
    ad_store(o->out, i[0], data[(int)ad_value(i[0])]);
}

BODY(assign_one_element)
{
    ad_store(o->out, 0, i[0]);
}

BODY(add_by_loading)
{
    ad_store(o->out, 0, ad_add(ad_load(o->out, 0), i[0]));
}

BODY(assign_a_neighbour_too)
{
    ad_store(o->out, i[0], 1);
    ad_store_add(o->out, ad_add(i[0], 1), 2);
}

BODY(reverse_in_place)
{
    ad_store(o->out, i[0], ad_load(o->out, ad_sub(1, i[0])));
}

BODY(gather_from_the_output)
{
    ad_store(o->out, i[0], ad_load(o->out, ad_load(o->in, i[0])));
}

BODY(store_past_the_end)
{
    ad_store(o->out, ad_add(i[0], 2), 0);
}

BODY(load_before_the_start)
{
    ad_store(o->out, i[0], ad_load(o->in, ad_sub(i[0], 1)));
}

BODY(give_two_indices)
{
    ad_store(o->out, i[0], i[0], 0);
}

BODY(use_no_view)
{
    ad_store(NULL, i[0], 0);
}

BODY(nest_a_loop)
{
    for_each(square, *o);
}

BODY(copy_a_view)
{
    ad_deep_copy(o->out, o->in);
}

BODY(read_a_view)
{
    read_view(o->in, (double[3]){0});
}

BODY(make_an_input)
{
    ad_store(o->out, i[0], ad_input(1));
}

BODY(leave_a_condition_open)
{
    ad_where_begin(ad_gt(i[0], 0));
}

BODY(close_no_condition)
{
    ad_where_end();
}

BODY(preaccumulate)
{
    ad_preaccumulate_begin("stretch");
    ad_real y = ad_sin(i[0]);
    ad_preaccumulate_end(&y, 1);
}

BODY(leave_a_recording_open)
{
    begun_tape();
    ad_store(o->out, 0, 1);
}

BODY(store_a_stale_value)
{
    ad_store(o->out, i[0], o->s);
}

BODY(drop_derivatives)
{
    ad_store(o->other, i[0], ad_load(o->in, i[0]));
}

static const struct {
    ad_loop_function body;
    ad_status status;
    const char *advice;
} refused[] = {
    {branch_on_the_index, AD_ERROR_UNSUPPORTED, "use ad_select, or ad_where_begin"},
    {read_an_element, AD_ERROR_UNSUPPORTED, "reads the ad_value of"},
    {index_a_plain_array, AD_ERROR_UNSUPPORTED, "read arrays with ad_load"},
    {assign_one_element, AD_ERROR_ARGUMENT, "several items assign one element"},
    {add_by_loading, AD_ERROR_ARGUMENT, "use ad_store_add"},
    {assign_a_neighbour_too, AD_ERROR_ARGUMENT, "may write an element that another writes"},
    {reverse_in_place, AD_ERROR_ARGUMENT, "may read an element that another writes"},
    {gather_from_the_output, AD_ERROR_ARGUMENT, "write to a second view"},
    {store_past_the_end, AD_ERROR_ARGUMENT, "index 3 is out of range in dimension 0"},
    {load_before_the_start, AD_ERROR_ARGUMENT, "index -1 is out of range"},
    {give_two_indices, AD_ERROR_SHAPE, "give one for each dimension"},
    {use_no_view, AD_ERROR_ARGUMENT, "must not be NULL"},
    {nest_a_loop, AD_ERROR_STATE, "add a range to the box"},
    {copy_a_view, AD_ERROR_STATE, "call it before or after"},
    {read_a_view, AD_ERROR_STATE, "call it before or after"},
    {make_an_input, AD_ERROR_STATE, "make inputs before it"},
    {leave_a_condition_open, AD_ERROR_STATE, "call ad_where_end"},
    {close_no_condition, AD_ERROR_STATE, "call ad_where_begin first"},
    {preaccumulate, AD_ERROR_UNSUPPORTED, "\"stretch\" cannot be part of a loop's body"},
    {store_a_stale_value, AD_ERROR_STALE, "stale"},
    {drop_derivatives, AD_ERROR_ARGUMENT, "ad_view_passive or ad_stop_gradient"},
};

EXECUTOR_TEST(loop_refusals, a_bad_body_writes_nothing_and_fails_the_recording_with_advice)
{
    ad_tape *tape = begun_tape();
    operands o = {ACTIVE(1, 2, 3), ACTIVE(0, 1, 2), VIEW(NULL, AD_SHAPE(3), .space = space),
                  ad_input(1)};
    for (size_t k = 0; k < COUNT(refused); k++) {
        OK(ad_tape_begin(tape));
        FAILS(ad_parallel_for(AD_BOX({0, 2}), refused[k].body, &o, NULL), refused[k].status,
              refused[k].advice);
        FAILS(ad_tape_end(tape), refused[k].status, refused[k].advice);
        ALL_SAME(values_of(o.out), 1, 2, 3);
    }
    OK(for_each(square, o));
    ALL_SAME(values_of(o.out), 0, 1, 4);
}

TEST(loop_refusals, a_recording_left_open_by_a_body_does_not_spoil_the_next_loop)
{
    const ad_space space = AD_HOST;
    ad_view *x = ACTIVE(2, 3);
    FAILS(FOR(2, leave_a_recording_open, x), AD_ERROR_STATE, "still open");
    release_fixtures();
    x = ACTIVE(2, 3);
    OK(for_each(square, (operands){x, x}));
    ALL_SAME(values_of(x), 4, 9);
}

TERMS(count_under_a_mask)
{
    ad_where_begin(ad_gt(i[0], 0));
    t[0] = ad_const(1);
    ad_where_end();
}

TERMS(count_beside_a_mask)
{
    t[0] = ad_gt(i[0], 0);
    ad_where_begin(t[0]);
    ad_store(o->out, i[0], 7);
    ad_where_end();
}

TEST(loop_refusals, a_term_cannot_be_set_under_a_mask)
{
    const ad_space space = AD_HOST;
    operands o = {BLANK(3)};
    ad_real count;
    FAILS(ad_parallel_reduce(AD_BOX({0, 3}), count_under_a_mask, &o, AD_REDUCTIONS(AD_SUM), NULL,
                             &count),
          AD_ERROR_UNSUPPORTED, "set it outside, with ad_select");
    OK(ad_parallel_reduce(AD_BOX({0, 3}), count_beside_a_mask, &o, AD_REDUCTIONS(AD_SUM), NULL,
                          &count));
    SAME(ad_value(count), 2);
}

BODY(read_a_shared_nan)
{
    ad_store(o->out, i[0], ad_value(o->s));
}

BODY(read_a_computed_nan)
{
    ad_store(o->out, i[0], ad_value(ad_add(o->s, 1)));
}

TEST(loop_refusals, a_nan_that_a_body_reads_never_becomes_a_number)
{
    const ad_space space = AD_HOST;
    ad_view *out = BLANK(1);
    begun_tape();
    const ad_real missing = ad_input(NAN);
    OK(FOR(1, read_a_shared_nan, out, .s = missing));
    ALL_SAME(values_of(out), NAN);
    FAILS(FOR(1, read_a_computed_nan, out, .s = missing), AD_ERROR_UNSUPPORTED, "ad_value");
}

BODY(store_where_positive)
{
    ad_where_begin(ad_gt(ad_load(o->in, i[0]), 0));
    ad_store(o->out, ad_sub(i[0], 1), 9);
    ad_where_end();
}

BODY(add_at_an_index_from_data)
{
    ad_store_add(o->out, ad_load(o->in, i[0]), 1);
}

EXECUTOR_TEST(loop_refusals, what_only_the_data_put_out_of_range_is_found_when_the_loop_runs)
{
    ad_view *all = ACTIVE(1, 2, 3, 4), *middle = PART(all, AD_SLICE(1, 3));
    const double bad[] = {-1, 2, 0.5, NAN, INFINITY, 1e300, -0x1p63};
    for (size_t k = 0; k < COUNT(bad); k++)
        FAILS(FOR(2, add_at_an_index_from_data, middle, ACTIVE(bad[k], bad[k])), AD_ERROR_ARGUMENT,
              "out of range, or is not a whole number");
    FAILS(FOR(4, store_where_positive, middle, ACTIVE(1, 0, 0, 1)), AD_ERROR_ARGUMENT,
          "out of range");
    ALL_SAME(values_of(all), 1, 2, 3, 4);
    OK(FOR(4, store_where_positive, middle, ACTIVE(0, 0, 1, 0)));
    ALL_SAME(values_of(all), 1, 2, 9, 4);
}

TERMS(one)
{
    t[0] = ad_const(1);
}

TEST(loop_refusals, bad_arguments_are_refused)
{
    const ad_range nine[9] = {{0}};
    ad_real y;
    FAILS(ad_parallel_for(AD_BOX({0, 1}), NULL, NULL, NULL), AD_ERROR_ARGUMENT, "body");
    FAILS(ad_parallel_for(NULL, 1, square, NULL, NULL), AD_ERROR_ARGUMENT, "AD_BOX");
    FAILS(ad_parallel_for(nine, 9, square, NULL, NULL), AD_ERROR_LIMIT, "at most 8");
    FAILS(ad_parallel_for(AD_BOX({INT64_MIN, INT64_MAX}), square, NULL, NULL), AD_ERROR_LIMIT,
          "2^48");
    FAILS(
        ad_parallel_for(AD_BOX({0, INT32_MAX}, {0, INT32_MAX}, {0, INT32_MAX}), square, NULL, NULL),
        AD_ERROR_LIMIT, "more items");
    FAILS(ad_parallel_for(AD_BOX({0, 1}), square, NULL, &(ad_loop_options){.threads = -1}),
          AD_ERROR_ARGUMENT, "threads");
    FAILS(ad_parallel_reduce(AD_BOX({0, 1}), one, NULL, AD_REDUCTIONS(AD_SUM), NULL, NULL),
          AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_parallel_reduce(AD_BOX({0, 1}), one, NULL, AD_REDUCTIONS((ad_reduction)3), NULL, &y),
          AD_ERROR_ARGUMENT, "AD_SUM");
    SAME(ad_value(y), NAN);
    FAILS(ad_input_view(NULL), AD_ERROR_ARGUMENT, "view");
    FAILS(ad_input_view(VIEW(NULL, AD_SHAPE(1), .adjoint = true)), AD_ERROR_STATE, "no tape");
}

EXECUTOR_TEST(loop_refusals, a_single_element_must_be_in_range)
{
    ad_view *x = ACTIVE(1, 2);
    FAILS(ad_store(x, 2, 0), AD_ERROR_ARGUMENT, "index 2 is out of range");
    FAILS(ad_store_add(x, 0.5, 0), AD_ERROR_ARGUMENT, "not a whole number");
    ad_tape *tape = begun_tape();
    SAME(ad_peek(ad_load(x, -1)), NAN);
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "index -1");
    OK(ad_tape_begin(tape));
    ad_where_begin(1);
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "use ad_select here");
}

static ad_real escaped;

BODY(let_a_value_escape)
{
    escaped = ad_load(o->in, i[0]);
}

TEST(loop_refusals, the_values_of_a_body_are_stale_after_it)
{
    const ad_space space = AD_HOST;
    ad_view *x = ACTIVE(1, 2);
    ad_tape *tape = begun_tape();
    OK(FOR(2, let_a_value_escape, .in = x));
    FAILS(FOR(2, store_a_stale_value, x, .s = escaped), AD_ERROR_STALE, "stale");
    OK(ad_tape_begin(tape));
    ad_sin(escaped);
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "stale");
}

BODY(store_the_floor)
{
    ad_store(o->out, i[0], ad_floor(o->s));
}

TEST(loop_refusals, a_program_does_not_freeze_a_scalar_that_passed_through_a_view)
{
    ad_view *floors = VIEW(NULL, AD_SHAPE(1));
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2.5);
    OK(FOR(1, store_the_floor, floors, .s = x));
    const ad_real y = ad_mul(x, ad_load(floors, 0));
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 2);
    ad_program *program;
    FAILS(ad_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1}), NULL, &program),
          AD_ERROR_UNSUPPORTED, "parallel_for");
}

BODY(add_and_load)
{
    ad_store_add(o->out, i[0], ad_load(o->out, i[0]));
}

TEST(loop_refusals, a_passive_view_cannot_both_keep_and_end_derivatives)
{
    const ad_space space = AD_HOST;
    FAILS(FOR(2, add_and_load, passive(ACTIVE(1, 2))), AD_ERROR_ARGUMENT,
          "add through the view with the adjoint");
}

/* Each item assigns to three elements of a flat row of four, and to the one that o->n names. */
BODY(assign_flat_row)
{
    const ad_real start = ad_mul(i[0], 4);
    for (int k = 0; k < 3; k++)
        ad_store(o->out, ad_add(start, k), k);
    ad_store(o->out, ad_add(start, o->n), 3);
}

EXECUTOR_TEST(loop_refusals, interleaved_stores_race_only_if_their_remainders_agree)
{
    ad_view *out = BLANK(16);
    OK(FOR(2, assign_flat_row, out, .n = 3));
    ALL_NEAR(values_of(out), DOUBLES(0, 1, 2, 3, 0, 1, 2, 3), 8, 0);
    FAILS(FOR(2, assign_flat_row, out, .n = 5), AD_ERROR_ARGUMENT, "is a race");
}
