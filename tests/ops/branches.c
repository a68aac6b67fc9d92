/* Selects, active comparisons, and guarded tests. */
#include "support/worked.h"

EXECUTOR_SUITE(ops_branches)

static ad_real root_above_one(const ad_real *x)
{
    return ad_select(ad_gt(x[0], 1), ad_sqrt(x[0]), 1);
}

static ad_real log_unless_negative(const ad_real *x)
{
    return ad_select(ad_lt(x[0], 0), ad_mul(3, x[0]), ad_mul(x[1], ad_log(x[0])));
}

static ad_real plain_select(const ad_real *x)
{
    return ad_select(x[0], x[1], x[2]);
}

static ad_real constant_select(const ad_real *x)
{
    return ad_add(ad_select(0, ad_log(x[0]), x[1]), ad_select(1, 2, ad_sqrt(x[0])));
}

static ad_real plus_acos_of_one(const ad_real *x)
{
    return ad_add(x[0], ad_acos(ad_const(1)));
}

static ad_real root_of_product(const ad_real *x)
{
    return ad_sqrt(ad_mul(x[0], x[1]));
}

static ad_real root_of_step(const ad_real *x)
{
    return ad_sqrt(ad_floor(x[0]));
}

static ad_real first_squared(const ad_real *x)
{
    return ad_mul(x[0], x[0]);
}

static ad_real times_floor(const ad_real *x)
{
    return ad_mul(ad_floor(x[0]), x[0]);
}

static ad_real times_stopped(const ad_real *x)
{
    return ad_mul(ad_stop_gradient(x[0]), x[0]);
}

static ad_real quotient_is_nan(const ad_real *x)
{
    const ad_real quotient = ad_div(x[0], x[0]);
    return ad_ne(quotient, quotient);
}

static ad_real product_plus(const ad_real *x)
{
    return ad_add(ad_mul(x[0], x[1]), x[2]);
}

static ad_real minus_itself(const ad_real *x)
{
    return ad_sub(x[0], x[0]);
}

static ad_real times_zero(const ad_real *x)
{
    return ad_mul(x[0], 0);
}

static ad_real smooth_step(const ad_real *x)
{
    return ad_smooth_step(x[0], 0.5);
}

static ad_real smooth_max(const ad_real *x)
{
    return ad_smooth_max(x[0], x[1], 0.5);
}

static ad_real normlogcdf(const ad_real *x)
{
    return ad_normlogcdf(x[0]);
}

#define LOG_3 1.0986122886681098

static const worked_case cases[] = {
    {"an unused infinite slope is dropped", root_above_one, {0}, 1, {0}},
    {"the used side has its slope", root_above_one, {4}, 2, {0.25}},
    {"an unused NaN is dropped", log_unless_negative, {-2, 5}, -6, {3, 0}},
    {"a NaN condition is true", plain_select, {NAN, 2, INFINITY}, 2, {0, 1, 0}},
    {"the condition -0 is false", plain_select, {-0.0, NAN, 3}, 3, {0, 0, 1}},
    {"a constant condition selects", constant_select, {-1, 5}, 7, {0, 1}},
    {"a constant's infinite slope is dropped", plus_acos_of_one, {2}, 2, {1}},
    {"a zero partial beats an infinite adjoint", root_of_product, {0, 2}, 0, {INFINITY, 0}},
    {"a step's slope beats an infinite adjoint", root_of_step, {0.5}, 0, {0}},
    {"an unused input gets 0", first_squared, {3, NAN}, 9, {6, 0}},
    {"floor is recomputed", times_floor, {3.5}, 10.5, {3}},
    {"a stopped value is recomputed", times_stopped, {5}, 25, {5}},
    {"0 / 0 tests as NaN", quotient_is_nan, {0}, 1, {0}},
    {"a * b + c rounds twice",
     product_plus,
     {1 + 0x1p-30, 1 - 0x1p-30, -1},
     0,
     {1 - 0x1p-30, 1 + 0x1p-30, 1}},
    {"x - x is not folded", minus_itself, {INFINITY}, NAN, {0}},
    {"x * 0 is not folded", times_zero, {INFINITY}, NAN, {0}},
    {"the smoothed step is a scaled sigmoid", smooth_step, {LOG_3 / 2}, 0.75, {0.375}},
    {"the smoothed step is level far away", smooth_step, {-1e308}, 0, {0}},
    {"the smoothed maximum weighs both", smooth_max, {LOG_3 / 2, 0}, M_LN2, {0.75, 0.25}},
    {"the smoothed maximum does not overflow", smooth_max, {1, 1.5e308}, 1.5e308, {0, 1}},
    {"the log CDF ends at 0", normlogcdf, {INFINITY}, 0, {0}},
    {"the log CDF starts at -inf", normlogcdf, {-INFINITY}, -INFINITY, {INFINITY}},
};

WORKED_TESTS(ops_branches, selects_steps_and_zeros_give_the_worked_results, cases)

static const double specials[] = {-INFINITY, -1, -0.0, 0, 5e-324, 1, INFINITY, NAN};

enum {
    PAIRS = COUNT(specials) * COUNT(specials),
    RELATIONS = 9
};

static const double *special_pairs(void)
{
    double *pairs = filled((size_t)2 * PAIRS, 0);
    for (size_t i = 0; i < PAIRS; i++) {
        pairs[2 * i] = specials[i / COUNT(specials)];
        pairs[2 * i + 1] = specials[i % COUNT(specials)];
    }
    return pairs;
}

static void relate(ad_real a, ad_real b, ad_real *y)
{
    const ad_real all[] = {ad_lt(a, b), ad_le(a, b),  ad_gt(a, b), ad_ge(a, b), ad_eq(a, b),
                           ad_ne(a, b), ad_and(a, b), ad_or(a, b), ad_not(a)};
    for (int k = 0; k < RELATIONS; k++)
        y[k] = all[k];
}

static void check_relations(const double *got, double a, double b)
{
    ALL_SAME(got, (a < b), (a <= b), (a > b), (a >= b), a == b, a != b, a != 0 && b != 0,
             a != 0 || b != 0, a == 0);
}

TEST(ops_branches, comparisons_and_tests_agree_with_c)
{
    const double *pairs = special_pairs();
    ad_tape *tape = new_tape();
    for (size_t i = 0; i < PAIRS; i++) {
        const double u = pairs[2 * i], v = pairs[2 * i + 1];
        OK(ad_tape_begin(tape));
        const ad_real a = ad_input(u), b = ad_input(v);
        ad_real y[RELATIONS];
        relate(a, b, y);
        const double tests[] = {ad_is_lt(a, b), ad_is_le(a, b),  ad_is_gt(a, b),
                                ad_is_ge(a, b), ad_is_eq(a, b),  ad_is_ne(a, b),
                                ad_is_nan(a),   ad_is_finite(a), ad_is_true(a)};
        OK(ad_tape_end(tape));
        double values[RELATIONS];
        for (int k = 0; k < RELATIONS; k++) {
            values[k] = ad_value(y[k]);
            SAME(slope(tape, y[k], a), 0);
        }
        check_relations(values, u, v);
        ALL_NEAR(tests, values, 6, 0);
        ALL_SAME(tests + 6, isnan(u) != 0, isfinite(u) != 0, u != 0);
        cr_expect_eq(tape_stats(tape, NULL).guards, COUNT(tests));
    }
}

EXECUTOR_TEST(ops_branches, active_comparisons_replay_as_in_c_without_guards)
{
    ad_real x[2], y[RELATIONS];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, DOUBLES(1, 2), 2));
    relate(x[0], x[1], y);
    OK(ad_tape_end(tape));
    const ad_program *program = compiled(tape, AD_SPANS({x, 2}), AD_SPANS({y, RELATIONS}));
    const double *pairs = special_pairs();
    const replay run = replay_rows(program, space, pairs, PAIRS, 2, RELATIONS);
    OK(run.status);
    for (size_t i = 0; i < PAIRS; i++) {
        check_relations(&run.y[i * RELATIONS], pairs[2 * i], pairs[2 * i + 1]);
        ALL_SAME(&run.gradient[2 * i], 0, 0);
    }
}

TEST(ops_branches, smoothing_needs_a_positive_width)
{
    const double widths[] = {0, -1, NAN};
    for (size_t i = 0; i < COUNT(widths); i++) {
        ad_tape *tape = begun_tape();
        ad_smooth_step(ad_input(1), widths[i]);
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "width");
        OK(ad_tape_begin(tape));
        ad_smooth_max(ad_input(1), 2, widths[i]);
        FAILS(ad_tape_end(tape), AD_ERROR_ARGUMENT, "width");
    }
}
