/* ad_fixed_point and ad_solve_operator on problems whose entries differ in scale. */
#include "oracle.h"

EXECUTOR_SUITE(linalg_units)

static ad_view *pair(double first, double second, ad_space space)
{
    return VIEW(DOUBLES(first, second), AD_SHAPE(2), .space = space, .adjoint = true);
}

/* next = rates * x + offsets by element, with x reversed if the entries are coupled. */
typedef struct affine {
    ad_view *rates, *offsets;
    bool is_coupled;
    int steps;
    ad_view *next, *x;
} affine;

static void affine_element(const ad_real *index, void *user)
{
    const affine *a = user;
    const ad_real i = index[0], x = ad_load(a->x, a->is_coupled ? ad_sub(1, i) : i);
    ad_store(a->next, i, ad_fma(ad_load(a->rates, i), x, ad_load(a->offsets, i)));
}

static int affine_step(ad_view *next, ad_view *x, void *user)
{
    affine *a = user;
    a->steps++;
    a->next = next;
    a->x = x;
    return ad_parallel_for(AD_BOX({0, 2}), affine_element, a, NULL);
}

#define ITERATE(x, ...) ad_fixed_point(&(ad_fixed_point_spec){.name = "units", __VA_ARGS__}, x)
#define ITERATE_AFFINE(x, a, ...) ITERATE(x, .step = affine_step, .user = a, __VA_ARGS__)

/* x[0] = x[1] / unit and x[1] = unit (x[0] / 4 + 3) have the solution (4, 4 unit). */
EXECUTOR_TEST(linalg_units, a_fixed_point_and_its_slopes_are_right_in_any_units)
{
    for (int exponent = -120; exponent <= 120; exponent += 60) {
        const double unit = pow(10, exponent);
        affine a = {.rates = pair(1 / unit, unit / 4, space),
                    .offsets = pair(0, 3 * unit, space),
                    .is_coupled = true};
        ad_view *x = pair(0, 0, space);
        ad_tape *tape = begun_tape();
        OK(ITERATE_AFFINE(x, &a, .tolerance = 0));
        sweep(tape, weighted_sum(x, DOUBLES(0, 1)));
        ALL_NEAR(values_of(x), DOUBLES(4, 4 * unit), 2, 1e-9);
        ALL_NEAR(adjoints_of(a.offsets), DOUBLES(unit / 3, 4.0 / 3), 2, 1e-9);
    }
}

EXECUTOR_TEST(linalg_units, a_tiny_entry_is_told_from_zero_whatever_the_guess)
{
    affine a = {.rates = pair(0.125, 0.25, space), .offsets = pair(0, 3e-60, space)};
    ad_view *x = pair(1, 1, space);
    OK(ITERATE_AFFINE(x, &a, .tolerance = 0));
    const double *values = values_of(x);
    cr_expect_lt(values[0], 1e-300);
    NEAR(values[1], 4e-60, 1e-9);
}

TEST(linalg_units, an_entry_that_vanishes_too_slowly_to_underflow_is_no_failure)
{
    affine a = {.rates = pair(0.9, 0.5, AD_HOST), .offsets = pair(0, 1, AD_HOST)};
    ad_view *x = pair(1, 1, AD_HOST);
    OK(ITERATE_AFFINE(x, &a, .max_iterations = 250));
    cr_expect_lt(ad_value(ad_load(x, 0)), 1e-40);

    /* 0.9^219 is below 1e-10. */
    a.steps = 0;
    OK(ITERATE_AFFINE(pair(1, 1, AD_HOST), &a, .negligible = 1e-10));
    cr_expect_lt(a.steps, 225);
    FAILS(ITERATE_AFFINE(x, &a, .negligible = -1), AD_ERROR_ARGUMENT, "negligible");
}

/* 0.9^219 is below 1e-10, and 0.9^6724 underflows. */
EXECUTOR_TEST(linalg_units, an_entry_that_decays_to_zero_takes_few_more_steps)
{
    affine a = {.rates = pair(0.9, 0.5, space), .offsets = pair(0, 1, space)};
    ad_view *x = pair(1, 1, space);
    OK(ITERATE_AFFINE(x, &a, .tolerance = 0));
    cr_expect_lt(*(const double *)values_of(x), 1e-300);
    cr_expect_lt(a.steps, 2 * 219);
}

/* The second entry decays, like the weight of a component that dies out in a mixture. The first
 * takes its entropy and a mean that is weighted by it. */
static int use_dying_weight(ad_view *next, ad_view *x, void *source)
{
    const ad_real weight = ad_mul(0.2, ad_load(x, 1));
    const ad_real mean = ad_div(ad_mul(weight, *(ad_real *)source), weight);
    const ad_real gain = ad_fma(weight, ad_log(weight), mean);
    return ad_store(next, 0, ad_fma(0.9, ad_load(x, 0), gain)) || ad_store(next, 1, weight);
}

TEST(linalg_units, a_step_may_divide_by_an_entry_that_decays)
{
    ad_view *x = pair(0, 1, AD_HOST);
    ad_tape *tape = begun_tape();
    ad_real source = ad_input(3);
    OK(ITERATE(x, .step = use_dying_weight, .user = &source));
    const ad_real y = ad_load(x, 0);
    double slope;
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, &source, 1, &slope));
    ALL_NEAR(DOUBLES(ad_value(y), slope), DOUBLES(30, 10), 2, 1e-9);
}

/* The second entry keeps its guess, as a boundary value may, and acts faintly on the first. */
static int keep_boundary(ad_view *next, ad_view *x, void *source)
{
    const ad_real inside = ad_fma(0.5, ad_load(x, 0), *(ad_real *)source), edge = ad_load(x, 1);
    return ad_store(next, 0, ad_fma(1e-20, edge, inside)) || ad_store(next, 1, edge);
}

TEST(linalg_units, a_trace_of_the_adjoint_in_a_conserved_entry_is_no_failure)
{
    ad_view *x = pair(0, 1, AD_HOST);
    ad_tape *tape = begun_tape();
    ad_real source = ad_input(3);
    OK(ITERATE(x, .step = keep_boundary, .user = &source));
    const ad_real y = ad_load(x, 0);
    double slope;
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, &source, 1, &slope));
    NEAR(slope, 2, 1e-9);
}

TEST(linalg_units, short_steps_are_not_taken_for_a_small_error)
{
    affine a = {.rates = pair(0.999, 0.5, AD_HOST), .offsets = pair(0.002, 1, AD_HOST)};
    ad_view *x = pair(1.9, 0, AD_HOST);
    OK(ITERATE_AFFINE(x, &a, .tolerance = 1e-3));
    ALL_NEAR(values_of(x), DOUBLES(2, 2), 2, 1.1e-3);

    a = (affine){.rates = pair(1 - 0x1p-40, 0.5, AD_HOST), .offsets = pair(0x1p-39, 1, AD_HOST)};
    FAILS(ITERATE_AFFINE(pair(1, 0, AD_HOST), &a, .max_iterations = 99), AD_ERROR_NUMERIC,
          "its rate");
}

/* The second entry is x / 2 + 1. The first is a function of itself, in units of 1e-50. */
static int scalar_step(ad_view *next, ad_view *x, void *user)
{
    double (*const *function)(double) = user;
    const double first = 1e-50 * (*function)(1e50 * ad_peek(ad_load(x, 0)));
    return write_view(next, DOUBLES(first, ad_peek(ad_load(x, 1)) / 2 + 1));
}

static double reflect(double x)
{
    return 1 - x;
}

static double overshoot(double x)
{
    return -2 * tanh(x);
}

static double logistic(double x)
{
    return 3.9 * x * (1 - x);
}

/* Both 0 and 5 + sqrt(24) attract. Far above them, the entry only decays. */
static double bistable(double x)
{
    return 0.9 * x + x * x / (x * x + 1);
}

TEST(linalg_units, a_decaying_entry_stops_at_the_first_fixed_point_on_its_way)
{
    double (*function)(double) = bistable;
    ad_view *x = pair(1, 0, AD_HOST);
    OK(ITERATE(x, .step = scalar_step, .user = &function));
    NEAR(ad_value(ad_load(x, 0)), (5 + sqrt(24)) * 1e-50, 1e-9);
}

TEST(linalg_units, an_oscillation_in_small_units_is_not_taken_for_noise)
{
    double (*functions[])(double) = {reflect, overshoot, logistic};
    for (size_t f = 0; f < COUNT(functions); f++)
        FAILS(ITERATE(pair(3e-51, 0, AD_HOST), .step = scalar_step, .user = &functions[f],
                      .max_iterations = 99),
              AD_ERROR_NUMERIC, "did not converge");
}

/* Halves x and adds (0, 1), with the error of a sum of terms near 1 whose order varies. */
static int noisy_step(ad_view *next, ad_view *x, void *calls)
{
    const double noise = 1e-16 * sin(pow(++*(int *)calls, 2));
    const double *now = values_of(x);
    return write_view(next, DOUBLES(now[0] / 2 + noise, now[1] / 2 + 1));
}

EXECUTOR_TEST(linalg_units, an_entry_that_is_zero_but_for_noise_settles)
{
    for (int warm = 0; warm < 2; warm++) {
        int calls = 0;
        ad_view *x = pair(!warm, 2 * warm, space);
        OK(ITERATE(x, .step = noisy_step, .user = &calls));
        ALL_CLOSE(values_of(x), DOUBLES(0, 2), 2, 1e-15);
        cr_expect_lt(calls, 500);
    }
}

/* A diagonal operator, whose solver leaves out the rows that hardly count in a norm. */
typedef struct diagonal {
    ad_view *entries;
    bool is_stubborn; /* so it always leaves out the second row */
    int solves;
} diagonal;

static ad_real product(const ad_real *x, void *user)
{
    (void)user;
    return ad_mul(x[0], x[1]);
}

static int multiply(ad_view *result, ad_view *x, void *user)
{
    return ad_view_map(result, AD_VIEWS(x, ((diagonal *)user)->entries), product, NULL, NULL);
}

static int divide(ad_view *result, ad_view *b, void *user)
{
    diagonal *d = user;
    d->solves++;
    double *x = values_of(b);
    const double norm = hypot(x[0], x[1]), *entries = values_of(d->entries);
    for (int i = 0; i < 2; i++)
        x[i] = fabs(x[i]) < 1e-8 * norm || (i && d->is_stubborn) ? 0 : x[i] / entries[i];
    return write_view(result, x);
}

#define SOLVE_DIAGONAL(x, b, ...)                                                                  \
    ad_solve_operator(&(ad_operator_spec){.name = "units",                                         \
                                          .apply = multiply,                                       \
                                          .solve = divide,                                         \
                                          .solve_transposed = divide,                              \
                                          __VA_ARGS__},                                            \
                      x, b)

EXECUTOR_TEST(linalg_units, rows_that_a_solver_neglects_are_solved_for_again)
{
    for (int exponent = -110; exponent <= 110; exponent += 100) {
        const double unit = pow(10, exponent);
        diagonal d = {.entries = pair(2, 4 * unit, space)};
        ad_view *b = pair(6, 20 * unit, space), *x = pair(0, 0, space);
        ad_tape *tape = begun_tape();
        OK(SOLVE_DIAGONAL(x, b, .user = &d));
        sweep(tape, weighted_sum(x, DOUBLES(1, unit)));
        ALL_NEAR(values_of(x), DOUBLES(3, 5), 2, 1e-14);
        ALL_NEAR(adjoints_of(b), DOUBLES(0.5, 0.25), 2, 1e-14);
        ALL_NEAR(adjoints_of(d.entries), DOUBLES(-1.5, -1.25), 2, 1e-14);
        cr_expect_eq(d.solves, 4);
    }
}

TEST(linalg_units, a_small_row_that_stays_wrong_is_refused_unless_it_is_negligible)
{
    diagonal d = {.entries = pair(1, 1e-60, AD_HOST), .is_stubborn = true};
    ad_view *b = pair(1, 1e-60, AD_HOST), *x = pair(0, 0, AD_HOST);
    FAILS(SOLVE_DIAGONAL(x, b, .user = &d), AD_ERROR_NUMERIC, "terms are small");
    d.solves = 0;
    OK(SOLVE_DIAGONAL(x, b, .user = &d, .negligible = 1e-12));
    cr_expect_eq(d.solves, 1);
}

static int multiply_by_matrix(ad_view *result, ad_view *x, void *a)
{
    return ad_matmul(result, a, x, NULL);
}

/* Cramer's rule. A determinant of 0 is replaced by a rounding error, as elimination may do. */
static int use_cramer(ad_view *result, ad_view *b, void *matrix)
{
    const double *a = values_of(matrix), *y = values_of(b);
    const double exact = a[0] * a[3] - a[1] * a[2], determinant = exact ? exact : 1e-16;
    return write_view(result, DOUBLES((a[3] * y[0] - a[1] * y[1]) / determinant,
                                      (a[0] * y[1] - a[2] * y[0]) / determinant));
}

static ad_status solve_by_cramer(ad_view *x, const double *a)
{
    const ad_operator_spec spec = {.name = "cramer",
                                   .apply = multiply_by_matrix,
                                   .solve = use_cramer,
                                   .solve_transposed = use_cramer,
                                   .user = VIEW(a, AD_SHAPE(2, 2))};
    return ad_solve_operator(&spec, x, pair(1, 0, AD_HOST));
}

TEST(linalg_units, rounding_in_a_large_row_is_harmless_but_a_singular_operator_is_refused)
{
    ad_view *x = pair(0, 0, AD_HOST);
    for (int k = 1; k < 10; k++) {
        OK(solve_by_cramer(x, DOUBLES(1, 1, 1e20 / k, -1e20 / 7)));
        ALL_NEAR(values_of(x), DOUBLES(k / (k + 7.0), 7 / (k + 7.0)), 2, 1e-14);
    }
    FAILS(solve_by_cramer(x, DOUBLES(1, 1, 1, 1)), AD_ERROR_NUMERIC, "left a residual");
}

/* The Laplacian of a ring, whose first row is weighted, is singular. */
enum {
    RING = 5
};

typedef struct ring {
    double weight;
    int solves, failures;
} ring;

static int bend_ring(ad_view *result, ad_view *x, void *user)
{
    for (int i = 0; i < RING; i++) {
        const ad_real sides = ad_add(ad_load(x, (i + 1) % RING), ad_load(x, (i + RING - 1) % RING));
        const ad_real bend = ad_sub(ad_mul(2, ad_load(x, i)), sides);
        OK(ad_store(result, i, ad_mul(i == 0 ? ((ring *)user)->weight : 1, bend)));
    }
    return 0;
}

/* By Green's function for x[0] = 0. Like an iterative solver, it leaves an error of 1e-9, and fails
 * for a right-hand side that is further than that from the range. */
static int solve_on_ring(ad_view *result, ad_view *b, void *user)
{
    ring *r = user;
    double *y = values_of(b), x[RING] = {0}, sum = 0, size = 0;
    y[0] /= r->weight;
    for (int j = 0; j < RING; j++) {
        sum += y[j];
        size = fmax(size, fabs(y[j]));
        for (int i = 0; i < RING; i++)
            x[i] += fmin(i, j) * (RING - fmax(i, j)) / RING * y[j];
    }
    x[1] += 1e-9 * size;
    r->solves++;
    r->failures += fabs(sum) > 1e-9 * size;
    return fabs(sum) > 1e-9 * size || write_view(result, x);
}

/* Solves for the image of `exact`, and returns the solution. */
static const double *recover_on_ring(ring *r, const double *exact)
{
    const ad_operator_spec spec = {.name = "ring",
                                   .apply = bend_ring,
                                   .solve = solve_on_ring,
                                   .solve_transposed = solve_on_ring,
                                   .user = r};
    ad_view *x = VIEW(NULL, AD_SHAPE(RING));
    OK(bend_ring(x, VIEW(exact, AD_SHAPE(RING)), r));
    OK(ad_solve_operator(&spec, x, x));
    return values_of(x);
}

TEST(linalg_units, a_singular_operator_is_refined_if_it_has_a_solution)
{
    const double exact[] = {0, 1e-5, 0.7, -0.3, 3e-5};
    for (int weight = 1; weight <= 3; weight += 2)
        ALL_CLOSE(recover_on_ring(&(ring){.weight = weight}, exact), exact, RING, 1e-13);
}

TEST(linalg_units, the_solver_of_a_conservative_operator_gets_only_what_it_can_solve)
{
    const double exact[] = {0, 0, 0.7, -0.3, 0};
    ring r = {.weight = 1};
    ALL_CLOSE(recover_on_ring(&r, exact), exact, RING, 1e-13);
    cr_expect_eq(r.failures, 0);
}

TEST(linalg_units, rows_without_a_source_need_only_meet_the_tolerance)
{
    ring r = {.weight = 1};
    recover_on_ring(&r, DOUBLES(0, 1, 2, 3, 4));
    cr_expect_eq(r.solves, 1);
}

/* Solves (2, -1; -1, 2) x = b with an error of 1e-8, and diverges from the third call on. */
typedef struct flaky {
    ad_real scale;
    int solves;
} flaky;

static int couple(ad_view *result, ad_view *x, void *user)
{
    for (int i = 0; i < 2; i++) {
        const ad_real row = ad_sub(ad_mul(2, ad_load(x, i)), ad_load(x, 1 - i));
        OK(ad_store(result, i, ad_mul(((flaky *)user)->scale, row)));
    }
    return 0;
}

static int uncouple(ad_view *result, ad_view *b, void *user)
{
    const double *y = values_of(b), error = ++((flaky *)user)->solves > 2 ? 1e30 / 7 : 1e-8;
    return write_view(result, DOUBLES((2 * y[0] + y[1]) / 3 + error, (y[0] + 2 * y[1]) / 3));
}

TEST(linalg_units, a_correction_that_diverges_leaves_no_trace_in_the_slopes)
{
    ad_view *x = pair(3, 3, AD_HOST);
    ad_tape *tape = begun_tape();
    flaky f = {.scale = ad_input(1)};
    const ad_operator_spec spec = {.name = "flaky",
                                   .apply = couple,
                                   .solve = uncouple,
                                   .solve_transposed = uncouple,
                                   .user = &f};
    OK(ad_solve_operator(&spec, x, x));
    const ad_real y = weighted_sum(x, DOUBLES(1, 1e-4));
    double slope;
    OK(ad_tape_end(tape));
    OK(ad_grad(tape, y, &f.scale, 1, &slope));
    cr_expect_gt(f.solves, 2);
    NEAR(slope, -3.0003, 1e-7);
}
