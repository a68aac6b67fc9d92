/* Forward mode within forward mode is refused, and forward mode after forward mode is not. */
#include "scenario.h"

static ad_real moving(ad_real x, double direction)
{
    return ad_tangents_attach(x, &(ad_real){direction, 0}, 1);
}

static ad_real slope_of(ad_real y)
{
    ad_real tangent;
    OK(ad_tangents_read(y, &tangent, 1));
    return tangent;
}

static void expect_refusal(ad_tape *tape, ad_real y)
{
    ad_real tangent;
    FAILS(ad_tangents_read(y, &tangent, 1), AD_ERROR_UNSUPPORTED, "does not nest");
    SAME(ad_peek(tangent), NAN);
    FAILS(ad_tape_end(tape), AD_ERROR_UNSUPPORTED, "does not nest");
}

TEST(tangent_nesting, the_tangent_of_a_tangent_is_refused)
{
    ad_tape *tape = begun_tape();
    expect_refusal(tape, slope_of(ad_sin(moving(ad_input(1), 1))));
    tape = begun_tape();
    const ad_real outer = moving(ad_input(1), 1);
    expect_refusal(tape, ad_add(outer, slope_of(ad_exp(moving(outer, 1)))));
}

TEST(tangent_nesting, an_inner_derivative_that_took_in_the_outer_direction_is_refused)
{
    /* The confused tangent is the constant 3, 0 or 1, where 2, -1 or 0 is right. */
    for (int i = 0; i < 3; i++) {
        ad_tape *tape = begun_tape();
        const ad_real x = moving(ad_input(5), 1), y = moving(ad_const(7), 1);
        const ad_real inner[] = {ad_add(x, ad_mul(2, y)), ad_sub(x, y), x};
        expect_refusal(tape, ad_mul(x, slope_of(inner[i])));
    }
}

static void add_product(const ad_real *index, ad_real *terms, void *user)
{
    const ad_real *factors = user;
    terms[0] = ad_mul(ad_add(index[0], factors[0]), factors[1]);
}

TEST(tangent_nesting, nesting_through_a_reduction_is_refused)
{
    ad_tape *tape = begun_tape();
    const ad_real x = moving(ad_input(5), 1);
    ad_real factors[] = {x, slope_of(ad_sin(x))}, total;
    OK(ad_parallel_reduce(&(ad_range){0, 3}, 1, add_product, factors, AD_REDUCTIONS(AD_SUM), NULL,
                          &total));
    expect_refusal(tape, total);
}

TEST(tangent_nesting, each_step_of_newtons_method_takes_a_new_tangent)
{
    ad_tape *tape = begun_tape();
    const ad_real a = ad_input(2);
    ad_real x = ad_const(1);
    for (int step = 0; step < 7; step++) {
        x = moving(x, 1);
        const ad_real residual = ad_sub(ad_mul(x, x), a);
        x = ad_sub(x, ad_div(residual, slope_of(residual)));
    }
    OK(ad_tape_end(tape));
    double slope;
    OK(ad_grad(tape, x, &a, 1, &slope));
    NEAR(ad_peek(x), sqrt(2), 1e-14);
    NEAR(slope, 0.5 / sqrt(2), 1e-14);
}

TEST(tangent_nesting, a_tangent_is_a_constant_for_later_directions_and_where_it_is_held)
{
    ad_tape *tape = begun_tape();
    const ad_real x = moving(ad_input(3), 1), s = slope_of(ad_mul(x, x));
    SAME(ad_peek(slope_of(ad_mul(s, moving(ad_const(4), 2)))), 12);
    SAME(ad_peek(slope_of(ad_mul(moving(s, 0), x))), 6);
    SAME(ad_peek(slope_of(ad_mul(ad_stop_gradient(s), x))), 6);
    SAME(ad_peek(slope_of(ad_select(ad_gt(s, 0), x, 0))), 1);
    OK(ad_tape_end(tape));
}
