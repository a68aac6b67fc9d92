/* Derivative programs as batches. */
#include "derived.h"

EXECUTOR_SUITE(batch_second_order)

/* y = p x^3, with p shared. */
EXECUTOR_TEST(batch_second_order, a_shared_arguments_part_of_a_product_is_summed)
{
    ad_tape *tape = begun_tape();
    const ad_real p = ad_input(1), x = ad_input(1), y = ad_mul(p, ad_powi(x, 3));
    OK(ad_tape_end(tape));
    const ad_program *f = compiled(tape, AD_SPANS({&p, 1}, {&x, 1}), AD_SPANS({&y, 1}));
    const ad_view_spec shared = {AD_SHAPE(1), .space = space},
                       rows = {AD_SHAPE(3, 1), .space = space};
    ad_view *for_p = new_view(NULL, shared), *for_x = new_view(NULL, rows);
    OK(ad_batch_eval(DERIVED(ad_program_hvp, f, .highest_only = true),
                     AD_VIEWS(new_view(DOUBLES(2), shared), new_view(DOUBLES(1, 2, 3), rows),
                              new_view(DOUBLES(10), shared), new_view(DOUBLES(1, 0, -1), rows)),
                     AD_VIEWS(for_p, for_x), NULL));
    ALL_SAME(values_of(for_p), 3 - 27);
    ALL_SAME(values_of(for_x), 30 + 12, 120, 270 - 36);
}

static ad_real root_or_one(const ad_real *x)
{
    if (ad_is_gt(x[1], 100))
        return x[1];
    return ad_mul(ad_select(ad_gt(x[0], 1), ad_sqrt(x[0]), 1), ad_mul(x[1], x[1]));
}

EXECUTOR_TEST(batch_second_order, each_items_hessian_keeps_the_guards_and_drops_what_has_no_effect)
{
    const ad_program *f = compiled_at(root_or_one, DOUBLES(2, 2), 2);
    ad_view *x = VIEW(DOUBLES(4, 8, 0, 8, 4, 200), AD_SHAPE(3, 2), .space = space);
    ad_view *hessians = VIEW(NULL, AD_SHAPE(3, 4), .space = space);
    FAILS(ad_batch_eval(DERIVED(ad_program_hessian, f, .highest_only = true), AD_VIEWS(x),
                        AD_VIEWS(hessians), NULL),
          AD_ERROR_DIVERGED, "1 of 3");
    ALL_SAME(values_of(hessians), -2, 4, 4, 4, 0, 0, 0, 2, NAN, NAN, NAN, NAN);
}

static const double spot = 100, strike = 105, rate = 0.02, volatility = 0.2;

/* The paths are the nodes of the trapezoid rule, so that no sampling error is in the way. */
static double gamma_of_call(ad_space space, double width)
{
    enum {
        PATHS = 20001
    };
    double *paths = zeroed(PATHS, 2 * sizeof *paths), *next = paths;
    for (int i = 0; i < PATHS; i++) {
        const double step = 16.0 / (PATHS - 1), z = *next++ = -8 + step * i;
        *next++ = step * exp(-z * z / 2) / sqrt(2 * M_PI);
    }
    ad_real path[2];
    ad_tape *tape = begun_tape();
    const ad_real s = ad_input(spot);
    OK(ad_inputs(path, paths, 2));
    const ad_real growth = ad_exp(ad_fma(volatility, path[0], rate - volatility * volatility / 2));
    const ad_real gain = ad_sub(ad_mul(s, growth), strike);
    const ad_real payoff = width > 0 ? ad_smooth_max(gain, 0, width) : ad_fmax(gain, 0);
    const ad_real y = ad_mul(ad_mul(exp(-rate), path[1]), payoff);
    OK(ad_tape_end(tape));
    const ad_program *price = compiled(tape, AD_SPANS({&s, 1}, {path, 2}), AD_SPANS({&y, 1}));
    ad_view *gamma = dirtied(VIEW(NULL, AD_SHAPE(1), .space = space));
    OK(ad_batch_eval(
        DERIVED(ad_program_hessian, price, .passive_arguments = 2, .highest_only = true),
        AD_VIEWS(VIEW(&spot, AD_SHAPE(1), .space = space),
                 VIEW(paths, AD_SHAPE(PATHS, 2), .space = space)),
        AD_VIEWS(gamma), NULL));
    return *(double *)values_of(gamma);
}

EXECUTOR_TEST(batch_second_order, the_smoothed_maximum_recovers_the_black_scholes_gamma)
{
    const double d = (log(spot / strike) + rate + volatility * volatility / 2) / volatility;
    NEAR(gamma_of_call(space, 0.1), exp(-d * d / 2) / sqrt(2 * M_PI) / (spot * volatility), 1e-4);
}

TEST(batch_second_order, a_kinked_payoff_has_a_pathwise_gamma_of_0)
{
    SAME(gamma_of_call(AD_HOST, 0), 0);
}

static ad_real fifth_power(const ad_real *x)
{
    return ad_powi(x[0], 5);
}

TEST(batch_second_order, the_gradient_of_a_batch_of_hessians_is_the_third_derivative)
{
    const ad_program *f = compiled_at(fifth_power, DOUBLES(1), 1);
    const replay got = replay_rows(DERIVED(ad_program_hessian, f, .highest_only = true), AD_HOST,
                                   DOUBLES(0, 1, 2), 3, 1, 1);
    OK(got.status);
    ALL_SAME(got.y, 0, 20, 160);
    ALL_SAME(got.gradient, 0, 60, 240);
}
