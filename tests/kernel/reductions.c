/* Sums, minima and maxima over the items of a loop: their values, ties and derivatives. */
#include "shorthand.h"

EXECUTOR_SUITE(loop_reductions)

TERMS(thrice_over)
{
    t[0] = t[1] = t[2] = ad_mul(o->s, ad_load(o->in, i[0]));
}

/* The sum, the minimum and the maximum of s x[i]. */
static void reduce_three_ways(ad_view *x, ad_real s, ad_real *y)
{
    OK(ad_parallel_reduce(AD_BOX({0, ad_view_describe(x)->extents[0]}), thrice_over,
                          &(operands){.in = x, .s = s},
                          AD_REDUCTIONS(AD_SUM, AD_MINIMUM, AD_MAXIMUM), NULL, y));
}

EXECUTOR_TEST(loop_reductions, ties_share_the_slope_evenly)
{
    ad_view *x = ACTIVE(1, 5, 1, 5, 5, 5, 3);
    ad_tape *tape = begun_tape();
    const ad_real s = ad_input(2);
    ad_real y[3];
    reduce_three_ways(x, s, y);
    OK(ad_tape_end(tape));
    ALL_SAME(DOUBLES(ad_value(y[0]), ad_value(y[1]), ad_value(y[2])), 50, 2, 10);
    SAME(slope(tape, y[0], s), 25);
    SAME(slope(tape, y[1], s), 1);
    ALL_SAME(adjoints_of(x), 1, 0, 1, 0, 0, 0, 0);
    SAME(slope(tape, y[2], s), 5);
    ALL_SAME(adjoints_of(x), 0, 0.5, 0, 0.5, 0.5, 0.5, 0);
}

EXECUTOR_TEST(loop_reductions, extremes_ignore_nan_and_may_be_infinite)
{
    ad_view *x = ACTIVE(NAN, 4, INFINITY, NAN);
    ad_tape *tape = begun_tape();
    const ad_real s = ad_input(2);
    ad_real y[3], none[3];
    reduce_three_ways(x, s, y);
    reduce_three_ways(ACTIVE(NAN, NAN), s, none);
    OK(ad_tape_end(tape));
    ALL_SAME(DOUBLES(ad_value(y[0]), ad_value(y[1]), ad_value(y[2]), ad_value(none[1])), NAN, 8,
             INFINITY, NAN);
    SAME(slope(tape, y[1], s), 4);
    ALL_SAME(adjoints_of(x), 0, 2, 0, 0);
    SAME(slope(tape, y[2], s), INFINITY);
    ALL_SAME(adjoints_of(x), 0, 0, 2, 0);
}

EXECUTOR_TEST(loop_reductions, over_no_items_they_are_0_and_the_infinities)
{
    ad_real y[3];
    reduce_three_ways(BLANK(0), ad_const(1), y);
    ALL_SAME(DOUBLES(ad_value(y[0]), ad_value(y[1]), ad_value(y[2])), 0, INFINITY, -INFINITY);
}

EXECUTOR_TEST(loop_reductions, extremes_are_found_anywhere_among_many_items)
{
    const int64_t n = 70001, places[] = {0, 4097, n - 1};
    for (size_t k = 0; k < COUNT(places); k++) {
        double *values = uniform((size_t)n, 1, 2), *slopes = filled((size_t)n, 0);
        values[places[k]] = 3;
        values[places[(k + 1) % 3]] = 0.5;
        slopes[places[k]] = 1;
        slopes[places[(k + 1) % 3]] = -1;
        ad_view *x = VIEW(values, AD_SHAPE(n), .space = space, .adjoint = true);
        ad_tape *tape = begun_tape();
        ad_real y[3];
        reduce_three_ways(x, ad_input(1), y);
        const ad_real range = ad_sub(y[2], y[1]);
        end_and_sweep(tape, range);
        SAME(ad_value(range), 2.5);
        ALL_NEAR(adjoints_of(x), slopes, (size_t)n, 0);
    }
}

TERMS(powers)
{
    for (int k = 0; k < o->n; k++)
        t[k] = ad_mul(k, ad_mul(i[0], o->s));
}

TEST(loop_reductions, a_loop_needs_no_view_and_has_up_to_32_results)
{
    ad_reduction sums[33] = {0};
    ad_real y[33];
    ad_tape *tape = begun_tape();
    operands o = {.s = ad_input(3), .n = 32};
    OK(ad_parallel_reduce(AD_BOX({1, 5}), powers, &o, sums, 32, NULL, y));
    OK(ad_tape_end(tape));
    for (int k = 0; k < 32; k++)
        ALL_SAME(DOUBLES(ad_value(y[k]), slope(tape, y[k], o.s)), 30 * k, 10 * k);
    FAILS(ad_parallel_reduce(AD_BOX({1, 5}), powers, &o, sums, 33, NULL, y), AD_ERROR_LIMIT,
          "add into a view");
    SAME(ad_value(y[32]), NAN);
}

TERMS(fused_and_ruled)
{
    const ad_real x[] = {ad_load(o->in, i[0]), o->s, o->s};
    const ad_real rounded = ad_rule(ad_round(x[0]), x, (ad_real[]){ad_const(100)}, 1);
    t[0] = ad_add(ad_add(ad_product(x, 3), ad_powi(x[0], 3)), rounded);
    if (ad_is_gt(o->s, 0))
        t[0] = ad_mul(2, t[0]);
}

TEST(loop_reductions, a_body_may_hold_fused_operations_rules_and_branches_on_scalars)
{
    const ad_space space = AD_HOST;
    ad_view *x = ACTIVE(1.25, 2);
    for (int sign = -1; sign < 2; sign += 2) {
        const double factor = sign > 0 ? 2 : 1;
        ad_tape *tape = begun_tape();
        operands o = {.in = x, .s = ad_input(3 * sign)};
        ad_real y;
        OK(ad_parallel_reduce(AD_BOX({0, 2}), fused_and_ruled, &o, AD_REDUCTIONS(AD_SUM), NULL,
                              &y));
        OK(ad_tape_end(tape));
        SAME(ad_value(y), factor * (9 * 3.25 + 1.953125 + 8 + 3));
        SAME(slope(tape, y, o.s), factor * 6 * sign * 3.25);
        ALL_SAME(adjoints_of(x), factor * 113.6875, factor * 121);
    }
}

/* Long enough that the GPU runs it, and its reverse, in several kernels. */
BODY(many_steps)
{
    ad_real x = ad_load(o->out, i[0]);
    for (int k = 0; k < o->n; k++)
        x = ad_add(ad_sin(x), 0.001 * k);
    ad_store(o->out, i[0], x);
}

EXECUTOR_TEST(loop_reductions, a_long_body_may_update_in_place)
{
    double want[] = {0.3, -0.2}, slopes[] = {1, 1};
    ad_view *x = ACTIVE(want[0], want[1]);
    const int steps = 120;
    for (int k = 0; k < 2 * steps; k++) {
        const int step = k / 2;
        slopes[k % 2] *= cos(want[k % 2]);
        want[k % 2] = sin(want[k % 2]) + 0.001 * step;
    }
    ad_tape *tape = begun_tape();
    OK(FOR(2, many_steps, x, .n = steps));
    end_and_sweep(tape, total(x));
    ALL_NEAR(values_of(x), want, 2, 1e-12);
    ALL_NEAR(adjoints_of(x), slopes, 2, 1e-11);
}

BODY(thousands_of_numbers)
{
    ad_real x = ad_load(o->out, i[0]);
    for (int k = 1; k <= o->n; k++)
        x = ad_add(x, k + 0.5);
    ad_store(o->out, i[0], x);
}

TEST(loop_reductions, a_body_may_have_more_numbers_than_a_launch_takes)
{
    const ad_space space = AD_HOST;
    ad_view *x = ACTIVE(1, 2);
    OK(FOR(2, thousands_of_numbers, x, .n = 3000));
    ALL_SAME(values_of(x), 4503001, 4503002);
}

TEST(loop_reductions, a_loop_without_views_may_be_preaccumulated)
{
    ad_tape *tape = begun_tape();
    operands o = {.s = ad_input(3), .n = 3};
    ad_real y[3];
    OK(ad_preaccumulate_begin("stretch"));
    OK(ad_parallel_reduce(AD_BOX({1, 5}), powers, &o, AD_REDUCTIONS(AD_SUM, AD_SUM, AD_SUM), NULL,
                          y));
    OK(ad_preaccumulate_end(y, 3));
    OK(ad_tape_end(tape));
    SAME(slope(tape, y[2], o.s), 20);
}

TERMS(each_element)
{
    t[0] = ad_load(o->in, i[0]);
}

EXECUTOR_TEST(loop_reductions, one_body_serves_each_kind_of_reduction)
{
    operands o = {.in = ACTIVE(2, 7, 1)};
    double got[3];
    for (ad_reduction kind = AD_SUM; kind <= AD_MAXIMUM; kind++) {
        ad_real y;
        OK(ad_parallel_reduce(AD_BOX({0, 3}), each_element, &o, &kind, 1, NULL, &y));
        got[kind] = ad_value(y);
    }
    ALL_SAME(got, 10, 1, 7);
}
