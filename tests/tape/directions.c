/* Forward and vector sweeps on the tape. */
#include "tape/rules/specs.h"

TEST(tape_directions, k_directions_and_k_seeds_give_the_jacobian_and_its_transpose)
{
    ad_real x[3];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, DOUBLES(2, 3, 5), 3));
    const ad_real y[] = {ad_product(x, 3), ad_fma(x[0], x[1], x[2]), ad_const(4), x[1]};
    OK(ad_tape_end(tape));
    double *got = filled(8, NAN);
    OK(ad_jvp(tape, x, DOUBLES(1, 0, 0, 0, 1, -1), 3, y, 4, 2, got));
    ALL_SAME(got, 15, 3, 0, 0, 4, 1, 0, 1);
    OK(ad_vjp(tape, y, DOUBLES(1, 0, 9, 0, 0, 2, 9, 1), 4, x, 3, 2, got));
    ALL_SAME(got, 15, 10, 6, 6, 5, 2);
}

TEST(tape_directions, an_unseeded_or_unselected_root_adds_nothing_in_either_direction)
{
    ad_real x[2];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, DOUBLES(0, 0), 2));
    const ad_real root = ad_sqrt(x[0]);
    const ad_real y[] = {ad_add(root, x[1]), ad_select(ad_gt(x[0], 1), root, x[1])};
    OK(ad_tape_end(tape));
    double got[4];
    OK(ad_jvp(tape, x, DOUBLES(1, 0, 0, 1), 2, y, 2, 2, got));
    ALL_SAME(got, INFINITY, 0, 1, 1);
    OK(ad_vjp(tape, y, DOUBLES(1, 0, 0, 1), 2, x, 2, 2, got));
    ALL_SAME(got, INFINITY, 1, 0, 1);
}

TEST(tape_directions, sweeps_cross_blocks_and_users_functions)
{
    const ad_external_spec polar = polar_spec(false);
    const ad_implicit_spec square_root = square_root_spec(false);
    ad_real x[2], y[2], at[2];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, DOUBLES(4, 0), 2));
    OK(ad_implicit(&square_root, x, 1, at, 1));
    at[1] = x[1];
    for (int i = 1; i < 100000; i++)
        at[1] = ad_fma(1, at[1], x[1]);
    OK(ad_external(&polar, at, 2, y, 2));
    OK(ad_tape_end(tape));
    double got[4];
    OK(ad_jvp(tape, x, DOUBLES(1, 0, 4, 1), 2, y, 2, 2, got));
    ALL_SAME(got, 0.25, 0, 1, 200000);
    OK(ad_vjp(tape, y, DOUBLES(1, 0, 4, 1), 2, x, 2, 2, got));
    ALL_SAME(got, 0.25, 0, 1, 200000);
}

TEST(tape_directions, operations_on_views_are_refused_by_name)
{
    ad_view *view = VIEW(NULL, AD_SHAPE(3), .adjoint = true);
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2);
    ad_real y;
    OK(ad_view_fill(view, x));
    OK(ad_view_sum(view, &y));
    OK(ad_tape_end(tape));
    double got = 0;
    FAILS(ad_jvp(tape, &x, DOUBLES(1), 1, &y, 1, 1, &got), AD_ERROR_UNSUPPORTED,
          "\"parallel_for\" has no rule");
    SAME(got, NAN);
    FAILS(ad_vjp(tape, &y, DOUBLES(1, 2), 1, &x, 1, 2, DOUBLES(0, 0)), AD_ERROR_UNSUPPORTED,
          "parallel_for");
    OK(ad_vjp(tape, &y, DOUBLES(2), 1, &x, 1, 1, &got));
    SAME(got, 6);
}

TEST(tape_directions, stale_values_and_sweeps_past_the_memory_cap_are_refused)
{
    ad_tape *tape = begun_tape();
    const ad_real stale = ad_input(1);
    OK(ad_tape_end(tape));
    OK(ad_tape_set_limits(tape, 0, 1 << 20));
    OK(ad_tape_begin(tape));
    const ad_real x = ad_input(2), y = ad_mul(x, x);
    OK(ad_tape_end(tape));
    double *got = filled(1 << 17, 0);
    FAILS(ad_jvp(tape, &stale, DOUBLES(1), 1, &y, 1, 1, got), AD_ERROR_STALE, "x[0]");
    FAILS(ad_jvp(tape, &x, DOUBLES(1), 1, &stale, 1, 1, got), AD_ERROR_STALE, "y[0]");
    FAILS(ad_jvp(tape, &x, NULL, 1, &y, 1, 1, got), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_jvp(tape, &x, filled(1 << 17, 1), 1, &y, 1, 1 << 17, got), AD_ERROR_LIMIT, "cap");
    OK(ad_jvp(tape, &x, DOUBLES(3), 1, &y, 1, 1, got));
    SAME(*got, 12);
}

TEST(tape_directions, a_tangent_taken_while_recording_is_not_frozen_into_a_program)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(2), square = ad_mul(x, x);
    double tangent;
    OK(ad_jvp(tape, &x, DOUBLES(1), 1, &square, 1, 1, &tangent));
    const ad_real y = ad_mul(tangent, x);
    OK(ad_tape_end(tape));
    ad_program *program;
    FAILS(ad_compile(tape, AD_SPANS({&x, 1}), AD_SPANS({&y, 1}), NULL, &program),
          AD_ERROR_UNSUPPORTED, "swept");
}
