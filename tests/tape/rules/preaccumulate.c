/* Preaccumulation on the tape. */
#include "specs.h"

TEST(preaccumulate, a_long_stretch_leaves_only_its_jacobian)
{
    ad_tape *tape = begun_tape();
    ad_real x[3];
    OK(ad_inputs(x, DOUBLES(2, 3, 5), 3));
    OK(ad_preaccumulate_begin("sums"));
    ad_real y[2] = {0};
    for (int k = 0; k < 5000; k++) {
        y[0] = ad_fma(x[0], x[1], y[0]);
        y[1] = ad_add(y[1], ad_mul(x[2], x[2]));
    }
    OK(ad_preaccumulate_end(y, 2));
    const ad_real z = ad_add(y[0], ad_mul(x[0], y[1]));
    OK(ad_tape_end(tape));
    SAME(ad_value(z), 5000 * 56);
    double gradient[3];
    OK(ad_grad(tape, z, x, 3, gradient));
    ALL_SAME(gradient, 5000 * 28, 5000 * 2, 5000 * 20);
    const char *listing = tape_text(tape, AD_FORMAT_LISTING);
    CONTAINS(listing, "linear \"sums\"(v0, v1) = 30000");
    CONTAINS(listing, "linear \"sums\"(v2) = 125000");
    cr_expect_eq(tape_stats(tape, NULL).nodes, 8);
}

TEST(preaccumulate, the_uses_of_each_of_many_values_become_one_operand)
{
    enum {
        COUNT = 1000
    };
    ad_tape *tape = begun_tape();
    ad_real x[COUNT], y = {0};
    for (int i = 0; i < COUNT; i++)
        x[i] = ad_input(i + 1);
    OK(ad_preaccumulate_begin("squares"));
    for (int use = 3 * COUNT; use-- > 0;)
        y = ad_fma(x[use % COUNT], x[use % COUNT], y);
    OK(ad_preaccumulate_end(&y, 1));
    OK(ad_tape_end(tape));
    double gradient[COUNT];
    OK(ad_grad(tape, y, x, COUNT, gradient));
    for (int i = 0; i < COUNT; i++)
        SAME(gradient[i], 6 * (i + 1));
    cr_expect_lt(tape_stats(tape, NULL).nodes, UINT64_C(2) * COUNT);
}

TEST(preaccumulate, stretches_nest_and_reach_every_enclosing_value)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(1);
    ad_real y = x;
    for (int depth = 0; depth < 50; depth++) {
        OK(ad_preaccumulate_begin("level"));
        y = ad_mul(y, x);
    }
    for (int depth = 0; depth < 50; depth++) {
        y = ad_mul(y, x);
        OK(ad_preaccumulate_end(&y, 1));
    }
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 101);
}

TEST(preaccumulate, results_may_be_constants_outer_values_and_repeats)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3);
    OK(ad_preaccumulate_begin("mixed"));
    const ad_real square = ad_mul(x, x);
    ad_real y[] = {ad_const(7), x, square, square, ad_floor(x)};
    OK(ad_preaccumulate_end(y, 5));
    const ad_real total = ad_sum(y, 5);
    OK(ad_tape_end(tape));
    SAME(ad_value(total), 31);
    SAME(slope(tape, total, x), 13);
}

TEST(preaccumulate, an_unused_infinite_row_adds_nothing)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0);
    OK(ad_preaccumulate_begin("steep"));
    ad_real y[] = {ad_sqrt(x), ad_exp(x)};
    OK(ad_preaccumulate_end(y, 2));
    OK(ad_tape_end(tape));
    SAME(slope(tape, y[0], x), INFINITY);
    SAME(slope(tape, y[1], x), 1);
}

TEST(preaccumulate, a_stretch_may_hold_other_rules)
{
    const ad_external_spec polar = polar_spec(false);
    const ad_implicit_spec root = square_root_spec(false);
    ad_tape *tape = begun_tape();
    ad_real x[2], y[2];
    OK(ad_inputs(x, DOUBLES(4, 0), 2));
    OK(ad_preaccumulate_begin("both"));
    OK(ad_external(&polar, x, 2, y, 2));
    OK(ad_implicit(&root, y, 1, y, 1));
    OK(ad_preaccumulate_end(y, 2));
    OK(ad_tape_end(tape));
    double jacobian[4];
    OK(ad_jacobian(tape, y, 2, x, 2, jacobian));
    ALL_SAME(jacobian, 0.25, 0, 0, 4);
}

TEST(preaccumulate, what_is_not_a_result_becomes_stale)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3);
    OK(ad_preaccumulate_begin("first"));
    ad_real left = ad_sin(x), y = ad_exp(left);
    OK(ad_preaccumulate_end(&y, 1));
    OK(ad_preaccumulate_begin("second"));
    FAILS(ad_preaccumulate_end(&left, 1), AD_ERROR_STALE, "y[0] is stale");
    FAILS(ad_tape_end(tape), AD_ERROR_STALE, "stale");
}

TEST(preaccumulate, an_input_made_inside_is_an_error)
{
    ad_tape *tape = begun_tape();
    OK(ad_preaccumulate_begin("late"));
    ad_real y[] = {ad_input(3), ad_const(0)};
    y[1] = ad_exp(y[0]);
    FAILS(ad_preaccumulate_end(y, 2), AD_ERROR_STATE, "inside the preaccumulation \"late\"");
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "late");
}

TEST(preaccumulate, an_error_inside_reaches_the_tape_which_then_works_again)
{
    ad_tape *tape = new_tape();
    OK(ad_tape_set_limits(tape, 100, 0));
    for (int length = 1000; length > 1; length /= 100) {
        OK(ad_tape_begin(tape));
        const ad_real x = ad_input(1);
        ad_real y = x;
        OK(ad_preaccumulate_begin("chain"));
        for (int k = 0; k < length; k++)
            y = ad_mul(2, y);
        const ad_status want = length > 100 ? AD_ERROR_LIMIT : AD_OK;
        cr_expect_eq(ad_preaccumulate_end(&y, 1), want);
        cr_expect_eq(ad_tape_end(tape), want);
        if (want == AD_OK)
            SAME(slope(tape, y, x), 1024);
    }
}

TEST(preaccumulate, unmatched_calls_are_errors)
{
    FAILS(ad_preaccumulate_begin("early"), AD_ERROR_STATE, "no tape");
    FAILS(ad_preaccumulate_end(NULL, 0), AD_ERROR_STATE, "no tape");
    ad_tape *tape = begun_tape();
    FAILS(ad_preaccumulate_end(NULL, 0), AD_ERROR_STATE, "ad_preaccumulate_begin");
    OK(ad_tape_begin(tape));
    FAILS(ad_preaccumulate_begin(NULL), AD_ERROR_ARGUMENT, "NULL");
    OK(ad_tape_begin(tape));
    OK(ad_preaccumulate_begin("open"));
    FAILS(ad_tape_end(tape), AD_ERROR_STATE, "ad_preaccumulate_end");
    OK(ad_tape_begin(tape));
    OK(ad_preaccumulate_begin("dropped"));
    OK(ad_tape_begin(tape));
    OK(ad_preaccumulate_begin("no results"));
    FAILS(ad_preaccumulate_end(NULL, 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "NULL");
}
