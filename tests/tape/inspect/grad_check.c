/* The gradient check must pass right rules and fail wrong ones, at any scale. */
#include "tape/rules/specs.h"

typedef struct trial {
    scalar_function function;
    double at;
    double factor; /* by which the slope is falsified */
} trial;

static ad_real falsified(const ad_real *x, size_t n, void *user)
{
    (void)n;
    const trial *t = user;
    const ad_real y = t->function(x);
    return ad_rule(y, &y, (ad_real[]){ad_const(t->factor)}, 1);
}

static ad_status check(scalar_function function, double at, double factor, double tolerance)
{
    return ad_grad_check(falsified, &(trial){function, at, factor}, &at, 1,
                         &(ad_grad_check_options){.tolerance = tolerance});
}

static ad_real sine(const ad_real *x)
{
    return ad_sin(*x);
}

static ad_real logarithm(const ad_real *x)
{
    return ad_log(*x);
}

static ad_real ripple(const ad_real *x)
{
    return ad_sin(ad_mul(6283.185307179586, *x));
}

static ad_real narrow_bump(const ad_real *x)
{
    return ad_normpdf(ad_mul(1e5, *x));
}

static ad_real absolute(const ad_real *x)
{
    return ad_fabs(*x);
}

static ad_real cancelling(const ad_real *x)
{
    return ad_sub(ad_add(ad_exp(*x), 1e6), 1e6);
}

static ad_real solved_root(const ad_real *x)
{
    const ad_implicit_spec spec = square_root_spec(false);
    ad_real root;
    ad_implicit(&spec, x, 1, &root, 1);
    return root;
}

static const trial hard_trials[] = {
    {sine, 0, 1},         {sine, 1, 1},          {sine, 1e-30, 1},       {sine, 1e6, 1},
    {logarithm, 1e-9, 1}, {logarithm, 1e200, 1}, {ripple, 0.3, 1},       {narrow_bump, 1e-5, 1},
    {absolute, 1e-6, 1},  {cancelling, 0.5, 1},  {solved_root, 1e-3, 1},
};

TEST(check_grad, right_slopes_pass_and_slightly_wrong_ones_fail)
{
    const double wrong_factors[] = {1.0001, 0, -1, 1e12, NAN};
    for (size_t t = 0; t < COUNT(hard_trials); t++) {
        const trial *hard = &hard_trials[t];
        cr_expect_eq(check(hard->function, hard->at, hard->factor, 0), AD_OK, "trial %zu: %s", t,
                     ad_last_error());
        for (size_t k = 0; k < COUNT(wrong_factors); k++)
            cr_expect_eq(check(hard->function, hard->at, wrong_factors[k], 0), AD_ERROR_NUMERIC,
                         "trial %zu passed with the factor %g", t, wrong_factors[k]);
    }
}

static ad_real nothing_but_rounding(const ad_real *x)
{
    return ad_sub(ad_add(ad_powi(ad_sin(*x), 2), ad_powi(ad_cos(*x), 2)), 1);
}

TEST(check_grad, a_slope_of_zero_passes_through_rounding_noise)
{
    const double *points = uniform(50, -3, 3);
    for (size_t i = 0; i < 50; i++)
        OK(check(nothing_but_rounding, points[i], 1, 0));
    OK(check(sine, 1.5707963267948966, 1, 0));
}

TEST(check_grad, the_tolerance_is_relative_to_the_entry)
{
    OK(check(logarithm, 1e-3, 1.001, 1e-2));
    FAILS(check(logarithm, 1e-3, 1.001, 1e-4), AD_ERROR_NUMERIC, "is 1001, but differences give");
}

static ad_real two_wrong_partials(const ad_real *x, size_t n, void *user)
{
    (void)user;
    const ad_real partials[] = {ad_mul(2.1, x[0]), ad_mul(2, x[1]), x[2], ad_mul(2, x[3])};
    return ad_rule(ad_squared_norm(x, n), x, partials, n);
}

TEST(check_grad, the_worst_entry_is_named)
{
    FAILS(ad_grad_check(two_wrong_partials, NULL, DOUBLES(100, 2, 3, 4), 4, NULL), AD_ERROR_NUMERIC,
          "gradient[2] is 3, but differences give 6");
    CONTAINS(ad_last_error(), "2 of 4");
}

TEST(check_grad, an_open_recording_is_left_alone)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(3);
    FAILS(check(sine, 1, 2, 0), AD_ERROR_NUMERIC, "gradient[0]");
    const ad_real y = ad_mul(x, x);
    OK(ad_tape_end(tape));
    SAME(slope(tape, y, x), 6);
}

TEST(check_grad, what_cannot_be_checked_is_an_error)
{
    FAILS(check(logarithm, -1, 1, 0), AD_ERROR_NUMERIC, "ad_tape_find_nonfinite");
    FAILS(check(solved_root, -1, 1, 0), AD_ERROR_CALLBACK, "newton");
    FAILS(check(sine, INFINITY, 1, 0), AD_ERROR_ARGUMENT, "x[0]");
    FAILS(check(sine, 1, 1, -1), AD_ERROR_ARGUMENT, "tolerance");
    FAILS(ad_grad_check(NULL, NULL, DOUBLES(1), 1, NULL), AD_ERROR_ARGUMENT, "NULL");
}
