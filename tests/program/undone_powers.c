/* A root that undoes an odd power at 0, where the power reaches it through sums, selects, loops and
 * tables. The chain rule alone would give 0 for each slope that is NaN here. */
#include "derived.h"

#include <stdlib.h>

EXECUTOR_SUITE(derive_undone_powers)

enum {
    MANY_TERMS = 1500 /* enough to be rerolled */
};

static ad_real cube(ad_real x)
{
    return ad_mul(ad_mul(x, x), x);
}

static void add_cube(ad_real turn, ad_real *sum, void *x)
{
    (void)turn;
    *sum = ad_add(*sum, cube(*(const ad_real *)x));
}

static ad_real through_result(const ad_real *x)
{
    ad_real sum = ad_const(0);
    ad_for(0, x[1], &sum, 1, add_cube, (void *)x);
    return ad_cbrt(sum);
}

static void take_earlier_root(ad_real turn, ad_real *state, void *x)
{
    state[1] = ad_cbrt(state[0]);
    state[0] = ad_mul(cube(*(const ad_real *)x), ad_add(turn, 1));
}

static ad_real through_carry(const ad_real *x)
{
    ad_real state[] = {ad_const(0), ad_const(0)};
    ad_for(0, x[1], state, 2, take_earlier_root, (void *)x);
    return state[1];
}

static void multiply(ad_real turn, ad_real *product, void *x)
{
    (void)turn;
    *product = ad_mul(*product, *(const ad_real *)x);
}

static ad_real made_by_loop(const ad_real *x)
{
    ad_real product = x[0];
    ad_for(1, x[1], &product, 1, multiply, (void *)x);
    return ad_cbrt(product);
}

static ad_real through_select(const ad_real *x)
{
    return ad_cbrt(ad_select(ad_gt(x[1], 1), cube(x[0]), ad_mul(x[0], x[0])));
}

static ad_real through_table(const ad_real *x)
{
    ad_table *table;
    OK(ad_table_new(NULL, 4, &table));
    OK(ad_table_set(table, 1, ad_mul(x[0], x[0])));
    OK(ad_table_set(table, 2, cube(x[0])));
    OK(ad_table_add(table, ad_fmax(x[1], 3), cube(x[0])));
    const ad_real y = ad_cbrt(ad_table_get(table, x[1]));
    ad_table_free(table);
    return y;
}

static ad_real rerolled_sum(const ad_real *x)
{
    ad_real sum = ad_const(0);
    for (int k = 0; k < MANY_TERMS; k++) {
        const ad_real difference = ad_sub(x[0], ad_mul(ad_sub(x[1], 3), k + 2));
        sum = ad_fma(ad_mul(ad_mul(difference, k + 2), difference), difference, sum);
    }
    return ad_cbrt(sum);
}

static ad_real computed_degree(const ad_real *x)
{
    return ad_cbrt(ad_select(ad_lt(x[1], 9), ad_pow(x[0], x[1]), 1));
}

static ad_real computed_order(const ad_real *x)
{
    return ad_pow(ad_sin(cube(x[0])), ad_div(1, x[1]));
}

static ad_real fourth_power(const ad_real *x)
{
    return ad_cbrt(ad_mul(cube(x[0]), x[0]));
}

static ad_real scaled(const ad_real *x)
{
    return ad_cbrt(ad_mul(ad_mul(ad_mul(x[1], x[0]), x[0]), x[0]));
}

static ad_real clipped(const ad_real *x)
{
    return ad_cbrt(ad_fmax(ad_sub(cube(x[0]), x[1]), 0));
}

static ad_real beside_another(const ad_real *x)
{
    return ad_cbrt(ad_add(cube(x[0]), x[1]));
}

static ad_real negated(const ad_real *x)
{
    return ad_cbrt(ad_mul(ad_mul(ad_neg(x[0]), x[0]), x[0]));
}

static ad_real divided(const ad_real *x)
{
    return ad_cbrt(ad_mul(ad_div(ad_mul(x[0], x[0]), x[1]), x[0]));
}

static ad_real fused_product(const ad_real *x)
{
    return ad_cbrt(ad_product((ad_real[]){x[0], x[1], x[0], x[0]}, 4));
}

static ad_real fused_dot(const ad_real *x)
{
    const ad_real square = ad_mul(x[0], x[0]);
    return ad_cbrt(ad_dot((ad_real[]){square, square}, (ad_real[]){square, x[0]}, 2));
}

static ad_real fused_polynomial(const ad_real *x)
{
    const ad_real coefficients[] = {x[1], ad_const(0), ad_const(0), ad_const(2)};
    return ad_cbrt(ad_sub(ad_polynomial(x[0], coefficients, 4), x[1]));
}

static ad_real polynomial_at_another_zero(const ad_real *x)
{
    const ad_real coefficients[] = {ad_const(0), ad_const(0), ad_const(-1), ad_const(1)};
    return ad_cbrt(cube(ad_polynomial(ad_add(x[0], x[1]), coefficients, 4)));
}

static ad_real computed_power_of_logarithm(const ad_real *x)
{
    return ad_cbrt(ad_pow(ad_log(ad_mul(ad_add(x[0], 2), 0.5)), x[1]));
}

static ad_real computed_norm(const ad_real *x)
{
    return ad_pow(ad_pow(ad_fabs(x[0]), x[1]), ad_div(1, x[1]));
}

static ad_real power_of_square(const ad_real *x)
{
    return ad_cbrt(ad_pow(ad_mul(x[0], x[0]), 1.5));
}

static ad_real discounted(const ad_real *x)
{
    const ad_real square = ad_mul(x[0], x[0]);
    ad_real discount = x[1];
    for (int k = 0; k < 50; k++)
        discount = ad_mul(discount, x[1]);
    return ad_cbrt(ad_mul(ad_mul(square, discount), x[0]));
}

static ad_real computed_factor(const ad_real *x)
{
    return ad_cbrt(ad_mul(ad_pow(x[0], x[1]), x[0]));
}

static ad_real beside_computed_power(const ad_real *x)
{
    return ad_cbrt(ad_mul(ad_mul(ad_mul(ad_pow(x[1], x[1]), x[0]), x[0]), x[0]));
}

static ad_real square_root_of_computed(const ad_real *x)
{
    return ad_sqrt(ad_pow(x[0], x[1]));
}

/* Adds more terms of 0 than the tape's search near a root reads. */
static ad_real in_long_sum(ad_real sum, ad_real zero)
{
    for (int k = 0; k < 40; k++)
        sum = ad_add(sum, ad_mul(ad_powi(zero, 4), k + 2));
    return sum;
}

static ad_real fractional_power(const ad_real *x)
{
    return ad_pow(in_long_sum(ad_pow(x[0], 2.5), x[1]), 0.4);
}

/* The slope for x[0], where that is 0 and x[1] is `other`. */
typedef struct slope_at_zero {
    const char *name;
    scalar_function function;
    double other, slope;
} slope_at_zero;

#define CASE(function) #function, function

static const slope_at_zero cases[] = {
    {CASE(through_result), 2, NAN},
    {CASE(through_result), 0, 0},
    {CASE(through_carry), 2, NAN},
    {CASE(through_carry), 1, 0},
    {CASE(made_by_loop), 3, NAN},
    {CASE(through_select), 2, NAN},
    {CASE(through_select), 0, 0},
    {CASE(through_table), 1, 0},
    {CASE(through_table), 2, NAN},
    {CASE(through_table), 3, NAN},
    {CASE(rerolled_sum), 3, NAN},
    {CASE(computed_degree), 3, NAN},
    {CASE(computed_degree), 5, 0},
    {CASE(computed_order), 3, NAN},
    {CASE(computed_order), 2, 0},
    {CASE(fourth_power), 1, 0},
    {CASE(scaled), 2, NAN},
    {CASE(scaled), 0, 0},
    {CASE(clipped), 1, 0},
    {CASE(beside_another), 1, 0},
    {CASE(negated), 1, NAN},
    {CASE(divided), 3, NAN},
    {CASE(fused_product), 2, NAN},
    {CASE(fused_product), 0, 0},
    {CASE(fused_dot), 1, NAN},
    {CASE(fused_polynomial), 1, NAN},
    {CASE(polynomial_at_another_zero), 1, NAN},
    {CASE(computed_power_of_logarithm), 3, NAN},
    {CASE(computed_norm), 3, 0},
    {CASE(power_of_square), 1, 0},
    {CASE(discounted), 1, NAN},
    {CASE(computed_factor), 2, NAN},
    {CASE(computed_factor), 3, 0},
    {CASE(beside_computed_power), 2, NAN},
    {CASE(square_root_of_computed), 1.5, NAN},
    {CASE(square_root_of_computed), 3, 0},
    {CASE(fractional_power), 0, NAN},
};

static void check(const slope_at_zero *c, const char *route, double got)
{
    cr_expect(isnan(c->slope) ? isnan(got) : got == c->slope, "%s at %g by %s: %g, not %g", c->name,
              c->other, route, got, c->slope);
}

/* A batch writes what it has found, even if that is not finite. */
static const double *results_at(const ad_program *derivative, ad_space space, const double *at,
                                const double *direction, int64_t width)
{
    ad_view *arguments[] = {VIEW(at, AD_SHAPE(1, 2), .space = space),
                            VIEW(direction, AD_SHAPE(1, width), .space = space)};
    ad_view *result = VIEW(NULL, AD_SHAPE(1, 3 - width), .space = space);
    OK(ad_batch_eval(derivative, arguments, 2, &result, 1, NULL));
    return values_of(result);
}

EXECUTOR_TEST(derive_undone_powers, the_slope_is_nan_just_where_the_power_reaches_the_root)
{
    for (const slope_at_zero *c = cases; c < cases + COUNT(cases); c++) {
        const ad_program *f = compiled_at(c->function, DOUBLES(0.5, 3), 2);
        const double at[] = {0, c->other};
        check(c, "a batch", replay_rows(f, space, at, 1, 2, 1).gradient[0]);
        const ad_program *vjp = DERIVED(ad_program_vjp, f, .highest_only = true);
        const ad_program *jvp = DERIVED(ad_program_jvp, f, .highest_only = true);
        check(c, "reverse mode", results_at(vjp, space, at, DOUBLES(1), 1)[0]);
        check(c, "forward mode", results_at(jvp, space, at, DOUBLES(1, 0), 2)[0]);
    }
}

/* The slopes of y for x[0] and x[1], by a reverse sweep or a forward one. */
static void sweep(ad_tape *tape, ad_real y, const ad_real *x, bool forward, double *slopes)
{
    if (forward)
        OK(ad_jvp(tape, x, DOUBLES(1, 0, 0, 1), 2, &y, 1, 2, slopes));
    else
        OK(ad_grad(tape, y, x, 2, slopes));
}

/* The tape does not keep an active exponent, and so may give NaN in place of 0. */
static bool hides_exponent(scalar_function f)
{
    return f == computed_degree || f == computed_order || f == computed_factor ||
           f == square_root_of_computed;
}

TEST(derive_undone_powers, the_tape_gives_what_a_program_does)
{
    for (const slope_at_zero *c = cases; c < cases + COUNT(cases); c++) {
        ad_real x[2];
        ad_tape *tape = begun_tape();
        OK(ad_inputs(x, DOUBLES(0, c->other), 2));
        const ad_real y = c->function(x);
        OK(ad_tape_end(tape));
        for (int forward = 0; forward < 2 && (isnan(c->slope) || !hides_exponent(c->function));
             forward++) {
            double slopes[2];
            sweep(tape, y, x, forward, slopes);
            check(c, forward ? "a forward sweep" : "a sweep", slopes[0]);
        }
    }
}

/* A value that is a multiple of a power of x[0]. */
typedef struct spelled {
    ad_real value;
    int degree;
} spelled;

/* Combines two such values, and `other`, which is not 0, in one of many ways. */
static spelled combine(long way, spelled a, spelled b, ad_real other)
{
    const int sum = a.degree + b.degree;
    const spelled ways[] = {
        {ad_mul(a.value, b.value), sum},
        {ad_neg(a.value), a.degree},
        {ad_div(a.value, other), a.degree},
        {ad_mul(other, a.value), a.degree},
        {ad_mul(a.value, 1), a.degree},
        {ad_sub(0, a.value), a.degree},
        {ad_powi(a.value, 2), 2 * a.degree},
        {ad_pow(a.value, 3), 3 * a.degree},
        {ad_fma(a.value, b.value, 0), sum},
        {ad_product((ad_real[]){a.value, other, b.value, ad_const(-3)}, 4), sum},
        {ad_product((ad_real[]){other, a.value, other, other}, 4), a.degree},
        {ad_dot(&a.value, &b.value, 1), sum},
        {ad_squared_norm(&a.value, 1), 2 * a.degree},
        {ad_polynomial(a.value, (ad_real[]){ad_const(0), ad_const(0), other, other}, 4),
         2 * a.degree}};
    return ways[way % (long)COUNT(ways)];
}

TEST(derive_undone_powers, a_power_is_found_however_its_product_is_spelled)
{
    unsigned short random[3] = {1, 2, 3};
    for (int trial = 0; trial < 400; trial++) {
        ad_real x[2];
        ad_tape *tape = begun_tape();
        OK(ad_inputs(x, DOUBLES(0, -1), 2));
        spelled values[6] = {{x[0], 1}};
        for (int k = 1; k < 6; k++)
            values[k] = combine(nrand48(random), values[k - 1], values[nrand48(random) % k],
                                ad_add(x[1], 3));
        const int degree = values[5].degree + 1;
        const ad_real y = ad_pow(ad_mul(values[5].value, x[0]), 1.0 / degree);
        OK(ad_tape_end(tape));
        const ad_program *f = compiled(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}));
        const slope_at_zero c = {"trial", NULL, trial, degree % 2 ? NAN : 0};
        check(&c, "a sweep", slope(tape, y, x[0]));
        check(&c, "a batch", replay_rows(f, AD_HOST, DOUBLES(0, -1), 1, 2, 1).gradient[0]);
        SAME(slope(tape, y, x[1]), 0);
    }
}

/* Only the first term holds x[0], and a root is taken of every partial sum. */
TEST(derive_undone_powers, the_tape_finds_a_power_however_many_terms_and_roots_follow_it)
{
    for (int degree = 3; degree <= 5; degree++) {
        ad_real x[2], root;
        ad_tape *tape = begun_tape();
        OK(ad_inputs(x, DOUBLES(0, 0), 2));
        ad_real sum = ad_powi(x[0], degree);
        for (int k = 0; k < 100 * MANY_TERMS; k++) {
            sum = ad_add(sum, ad_powi(x[1], 4));
            root = ad_cbrt(ad_mul(2, sum));
        }
        OK(ad_tape_end(tape));
        for (int forward = 0; forward < 2; forward++) {
            double slopes[2];
            sweep(tape, root, x, forward, slopes);
            cr_expect(degree == 3 ? isnan(slopes[0]) : slopes[0] == 0, "x^%d: %g", degree,
                      slopes[0]);
            SAME(slopes[1], 0);
        }
    }
}

TEST(derive_undone_powers, a_root_that_the_result_does_not_use_changes_no_slope)
{
    ad_real x[2];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, DOUBLES(0, 0), 2));
    const ad_real sum = in_long_sum(ad_powi(x[0], 5), x[0]);
    ad_pow(ad_add(sum, x[1]), 0.2);
    const ad_real y = ad_cbrt(sum);
    OK(ad_tape_end(tape));
    for (int forward = 0; forward < 2; forward++) {
        double slopes[2];
        sweep(tape, y, x, forward, slopes);
        SAME(slopes[0], 0);
        SAME(slopes[1], 0);
    }
}

TEST(derive_undone_powers, each_base_of_a_power_gets_nan)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0), scaled_x = ad_mul(2, x), one = ad_const(1);
    const ad_real y = ad_cbrt(ad_powi(scaled_x, 3));
    const ad_real a = ad_tangents_attach(x, &one, 1), b = ad_tangents_attach(x, &one, 1);
    ad_real tangent;
    OK(ad_tangents_read(ad_cbrt(ad_mul(ad_mul(a, b), b)), &tangent, 1));
    OK(ad_tape_end(tape));
    cr_expect(isnan(slope(tape, y, x)) && isnan(slope(tape, y, scaled_x)));
    cr_expect(isnan(ad_value(tangent)));
}

TEST(derive_undone_powers, a_preaccumulation_does_not_hide_a_root_from_an_earlier_power)
{
    ad_tape *tape = begun_tape();
    const ad_real x = ad_input(0), power = cube(x);
    OK(ad_preaccumulate_begin("root"));
    ad_real y = ad_cbrt(power);
    OK(ad_preaccumulate_end(&y, 1));
    OK(ad_tape_end(tape));
    cr_expect(isnan(slope(tape, y, x)));
}

TEST(derive_undone_powers, slopes_away_from_zero_are_those_of_the_tape)
{
    const double at[] = {1.25, 3};
    for (const slope_at_zero *c = cases; c < cases + COUNT(cases); c++) {
        ad_real x[2];
        ad_tape *tape = begun_tape();
        OK(ad_inputs(x, at, 2));
        const ad_real y = c->function(x);
        OK(ad_tape_end(tape));
        const ad_program *f = compiled(tape, AD_SPANS({x, 2}), AD_SPANS({&y, 1}));
        const double got = replay_rows(f, AD_HOST, at, 1, 2, 1).gradient[0];
        cr_expect(is_near(got, slope(tape, y, x[0]), 1e-12), "%s: %g", c->name, got);
        if (c->function == rerolled_sum)
            cr_expect(strstr(program_text(f, AD_FORMAT_LISTING), "loop"));
    }
}
