/* The implicit-function rule on the tape. */
#include "specs.h"

#include <string.h>

TEST(implicit, the_root_of_a_square_has_the_slope_of_sqrt)
{
    const ad_implicit_spec spec = square_root_spec(false);
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(16);
    ad_real root = x;
    OK(ad_implicit(&spec, &root, 1, &root, 1));
    OK(ad_implicit(&spec, &root, 1, &root, 1));
    OK(ad_tape_end(tape));
    SAME(ad_value(root), 2);
    SAME(slope(tape, root, x), 1.0 / 32);
}

/* The equations A root = x, whose "solver" hands back `answer`. */
typedef struct linear_system {
    double a[9], answer[3];
    const ad_real *added; /* to the first residual */
    bool square_root;     /* of x, on the right-hand side */
} linear_system;

static int answer(const double *x, size_t n, double *root, size_t m, void *user)
{
    (void)x, (void)n;
    memcpy(root, ((linear_system *)user)->answer, m * sizeof *root);
    return 0;
}

static void linear_residual(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals,
                            size_t m, void *user)
{
    const linear_system *system = user;
    for (size_t j = 0; j < n; j++) {
        residuals[j] = ad_neg(system->square_root ? ad_sqrt(x[j]) : x[j]);
        for (size_t k = 0; k < m; k++)
            residuals[j] = ad_fma(system->a[j * m + k], root[k], residuals[j]);
    }
    if (system->added)
        residuals[0] = ad_add(residuals[0], *system->added);
}

static ad_implicit_spec linear_spec(linear_system *system)
{
    return (ad_implicit_spec){
        .name = "linear", .solve = answer, .residual = linear_residual, .user = system};
}

/* The root's Jacobian, which is the inverse of A. */
static ad_status invert(ad_implicit_spec spec, const double *at, size_t m, double *jacobian)
{
    ad_tape *tape = begun_tape();
    ad_real x[3], root[3];
    OK(ad_inputs(x, at, m));
    const ad_status status = ad_implicit(&spec, x, m, root, m);
    cr_assert_eq(ad_tape_end(tape), status);
    return ad_jacobian(tape, root, m, x, m, jacobian);
}

TEST(implicit, a_system_that_needs_pivoting_is_inverted)
{
    linear_system system = {.a = {0, 1, 4, 1, 2, 3, 5, 6, 0}, .answer = {1, 2, 3}};
    const double inverse[] = {18, -24, 5, -15, 20, -4, 4, -5, 1};
    double jacobian[9];
    OK(invert(linear_spec(&system), DOUBLES(14, 14, 17), 3, jacobian));
    ALL_NEAR(jacobian, inverse, 9, 1e-13);
}

TEST(implicit, the_units_of_equations_and_unknowns_do_not_make_it_singular)
{
    linear_system system = {.a = {1e100, 1e70, 1e-100, 2e-130}};
    double jacobian[4];
    OK(invert(linear_spec(&system), DOUBLES(0, 0), 2, jacobian));
    ALL_NEAR(jacobian, DOUBLES(2e-100, -1e100, -1e-70, 1e130), 4, 1e-14);
}

TEST(implicit, a_singular_jacobian_is_an_error_even_where_rounding_hides_it)
{
    double jacobian[9];
    linear_system rounded = {.a = {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9}};
    FAILS(invert(linear_spec(&rounded), DOUBLES(0, 0, 0), 3, jacobian), AD_ERROR_NUMERIC,
          "singular");
    linear_system flat = {.a = {0}};
    FAILS(invert(linear_spec(&flat), DOUBLES(0), 1, jacobian), AD_ERROR_NUMERIC, "singular");
}

TEST(implicit, an_infinite_slope_of_one_root_leaves_the_others_alone)
{
    linear_system system = {.a = {1, 0, 0, 1}, .answer = {0, 2}, .square_root = true};
    double jacobian[4];
    OK(invert(linear_spec(&system), DOUBLES(0, 4), 2, jacobian));
    ALL_SAME(jacobian, INFINITY, 0, 0, 0.25);
}

TEST(implicit, the_root_is_judged_by_the_newton_step_and_not_the_residual)
{
    double jacobian;
    linear_system small = {.a = {1e-12}, .answer = {1.001}};
    ad_implicit_spec spec = linear_spec(&small);
    FAILS(invert(spec, DOUBLES(1e-12), 1, &jacobian), AD_ERROR_NUMERIC, "by -0.001");
    spec.tolerance = 0.01;
    OK(invert(spec, DOUBLES(1e-12), 1, &jacobian));
    linear_system large = {.a = {1e12}, .answer = {1000.0001}};
    OK(invert(linear_spec(&large), DOUBLES(1e15), 1, &jacobian));
    large.answer[0] = NAN;
    FAILS(invert(linear_spec(&large), DOUBLES(1e15), 1, &jacobian), AD_ERROR_NUMERIC, "no root");
}

/* The square root of x, from a solver that says `root`. */
static ad_status root_from(double root, double x, double *value, double *derivative)
{
    linear_system system = {.answer = {root}};
    ad_implicit_spec spec = square_root_spec(false);
    spec.solve = answer;
    spec.user = &system;
    ad_tape *tape = begun_tape();
    ad_real input = ad_input(x), y;
    ad_implicit(&spec, &input, 1, &y, 1);
    ad_tape_end(tape);
    *value = ad_peek(y);
    return ad_grad(tape, y, &input, 1, derivative);
}

TEST(implicit, a_root_below_the_solvers_absolute_tolerance_is_refined)
{
    for (int exponent = -6; exponent >= -40; exponent -= 17) {
        const double want = pow(10, exponent);
        double value, derivative;
        OK(root_from(want + 5e-7, want * want, &value, &derivative));
        NEAR(value, want, 1e-11);
        NEAR(derivative, 0.5 / want, 1e-11);
    }
}

TEST(implicit, a_multiple_root_is_refused_though_the_solver_stops_short_of_it)
{
    double value, derivative;
    FAILS(root_from(1e-7, 0, &value, &derivative), AD_ERROR_NUMERIC, "\"newton\"");
    FAILS(root_from(1e-7, -1e-20, &value, &derivative), AD_ERROR_NUMERIC, "\"newton\"");
}

/* For a square root, (root - 1)^2 = x, multiplied out. Otherwise log(root) = x. */
static void curved_residual(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals,
                            size_t m, void *user)
{
    (void)n, (void)m;
    const ad_real square = ad_add(ad_mul(*root, ad_sub(*root, 2)), 1);
    *residuals = ad_sub(((linear_system *)user)->square_root ? square : ad_log(*root), *x);
}

static ad_status curved_slope(bool is_square, double x, double solvers_root, double *derivative)
{
    linear_system system = {.answer = {solvers_root}, .square_root = is_square};
    ad_implicit_spec spec = linear_spec(&system);
    spec.residual = curved_residual;
    return invert(spec, &x, 1, derivative);
}

TEST(implicit, the_slope_near_a_double_root_is_right_until_rounding_decides_it)
{
    double derivative;
    OK(curved_slope(true, 0x1p-34, 1 + 0x1p-17 + 9e-7, &derivative));
    NEAR(derivative, 0x1p16, 1e-4);
    FAILS(curved_slope(true, 0, 1 + 1e-8, &derivative), AD_ERROR_NUMERIC, "singular");
}

TEST(implicit, refining_a_root_keeps_it_in_the_domain_of_a_logarithm)
{
    double derivative;
    OK(curved_slope(false, -30, 1e-8, &derivative));
    NEAR(derivative, exp(-30), 1e-11);
}

TEST(implicit, an_entry_of_zero_is_accepted_in_any_units)
{
    /* The root is (unit, 0). The solver's error is small beside the first entry. */
    for (int exponent = -30; exponent <= 30; exponent += 15) {
        const double unit = pow(10, exponent);
        linear_system system = {.a = {0.3, 0.7, 0.9, -0.1}, .answer = {unit, 1e-9 * unit}};
        double jacobian[4];
        OK(invert(linear_spec(&system), DOUBLES(0.3 * unit, 0.9 * unit), 2, jacobian));
        ALL_NEAR(jacobian, DOUBLES(1 / 6.6, 7 / 6.6, 9 / 6.6, -3 / 6.6), 4, 1e-14);
    }
    double jacobian;
    OK(invert(linear_spec(&(linear_system){.a = {49}, .answer = {3e-7}}), DOUBLES(0), 1,
              &jacobian));
    NEAR(jacobian, 1.0 / 49, 1e-15);
}

TEST(implicit, a_residual_that_is_not_written_is_an_error)
{
    linear_system system = {.a = {1, 0, 0, 1}};
    const ad_implicit_spec spec = linear_spec(&system);
    ad_real root[2];
    FAILS(ad_implicit(&spec, &(ad_real){0}, 1, root, 2), AD_ERROR_NUMERIC, "residuals[1] is nan");
}

TEST(implicit, a_failed_solver_fails_the_recording)
{
    double jacobian;
    FAILS(invert(square_root_spec(false), DOUBLES(-1), 1, &jacobian), AD_ERROR_CALLBACK,
          "solver of \"newton\" returned 3");
}

TEST(implicit, a_residual_that_takes_an_outer_active_value_is_an_error)
{
    ad_tape *tape = new_tape();
    for (int active = 0; active < 2; active++) {
        OK(ad_tape_begin(tape));
        const ad_real hidden = ad_input(0), x = active ? ad_input(2) : ad_const(2);
        linear_system system = {.a = {1}, .answer = {2}, .added = &hidden};
        ad_implicit_spec spec = linear_spec(&system);
        spec.replayable = true;
        ad_real root;
        FAILS(ad_implicit(&spec, &x, 1, &root, 1), AD_ERROR_STALE, "pass that value");
        FAILS(ad_tape_end(tape), AD_ERROR_STALE, "linear");
    }
}

TEST(implicit, the_users_data_may_change_between_calls)
{
    linear_system system = {.a = {2}};
    const ad_implicit_spec spec = linear_spec(&system);
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0);
    ad_real first, second;
    OK(ad_implicit(&spec, &x, 1, &first, 1));
    system.a[0] = 4;
    OK(ad_implicit(&spec, &x, 1, &second, 1));
    OK(ad_tape_end(tape));
    SAME(slope(tape, first, x), 0.5);
    SAME(slope(tape, second, x), 0.25);
}

static int square(const double *x, size_t n, double *root, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    *root = *x * *x;
    return 0;
}

static void root_minus_x(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals,
                         size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    const ad_implicit_spec inner = square_root_spec(false);
    OK(ad_implicit(&inner, root, 1, residuals, 1));
    *residuals = ad_sub(*residuals, *x);
}

TEST(implicit, a_residual_may_hold_another_root)
{
    double jacobian;
    OK(invert((ad_implicit_spec){.name = "square", .solve = square, .residual = root_minus_x},
              DOUBLES(3), 1, &jacobian));
    NEAR(jacobian, 6, 1e-15);
}

static int never_called(const double *x, size_t n, double *root, size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    *root = *x;
    cr_expect_fail("a callback was given %g", *x);
    return 1;
}

static ad_real root_in_body(const ad_real *x, void *external)
{
    ad_implicit_spec implicit = square_root_spec(true);
    ad_external_spec polar = polar_spec(true);
    implicit.solve = polar.forward = never_called;
    ad_real y;
    if (*(bool *)external)
        ad_external(&polar, x, 1, &y, 1);
    else
        ad_implicit(&implicit, x, 1, &y, 1);
    return y;
}

TEST(implicit, a_loops_body_is_refused_before_any_callback_runs)
{
    ad_view *x = VIEW(DOUBLES(4, 9), AD_SHAPE(2));
    FAILS(ad_view_map(x, &x, 1, root_in_body, &(bool){false}, NULL), AD_ERROR_UNSUPPORTED,
          "\"newton\" calls C functions");
    FAILS(ad_view_map(x, &x, 1, root_in_body, &(bool){true}, NULL), AD_ERROR_UNSUPPORTED,
          "\"polar\" calls C functions");
}

TEST(implicit, bad_arguments_are_errors)
{
    ad_implicit_spec spec = square_root_spec(false);
    const ad_real x = ad_const(4);
    ad_real *root = zeroed(5000, sizeof *root);
    FAILS(ad_implicit(NULL, &x, 1, root, 1), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_implicit(&spec, &x, 1, NULL, 1), AD_ERROR_ARGUMENT, "arrays");
    FAILS(ad_implicit(&spec, &x, 1, root, 5000), AD_ERROR_LIMIT, "4096");
    spec.tolerance = NAN;
    FAILS(ad_implicit(&spec, &x, 1, root, 1), AD_ERROR_ARGUMENT, "tolerance");
}

static void frozen_factor(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals,
                          size_t m, void *user)
{
    (void)n, (void)m, (void)user;
    *residuals = ad_sub(ad_mul(*root, ad_value(*root)), *x);
}

static void plain_parameter(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals,
                            size_t m, void *user)
{
    (void)x, (void)n, (void)m, (void)user;
    *residuals = ad_sub(ad_mul(*root, *root), 16);
}

static void branching(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals, size_t m,
                      void *user)
{
    (void)n, (void)m, (void)user;
    const bool below = ad_is_lt(*root, ad_value(ad_ceil(*x)));
    *residuals = below ? ad_sub(ad_mul(*root, *root), *x) : *root;
}

TEST(implicit, a_residual_may_branch_but_not_work_on_doubles)
{
    ad_implicit_spec spec = square_root_spec(false);
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(16);
    ad_real root;
    spec.residual = branching;
    OK(ad_implicit(&spec, &x, 1, &root, 1));
    SAME(slope(tape, root, x), 0.125);
    spec.residual = frozen_factor;
    FAILS(ad_implicit(&spec, &x, 1, &root, 1), AD_ERROR_UNSUPPORTED, "ad_value would drop a slope");
    spec.residual = plain_parameter;
    FAILS(ad_implicit(&spec, &x, 1, &root, 1), AD_ERROR_ARGUMENT, "no value of x is used");
}
