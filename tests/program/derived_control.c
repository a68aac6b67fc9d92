/* Derivative programs, patterns and listings of programs with loops, branches and tables. */
#include "derived.h"

#include <string.h>

EXECUTOR_SUITE(derive_control)

/* Compiles y = function(x), where both have n values. */
typedef void vector_function(const ad_real *x, ad_real *y, size_t n);

static ad_program *program_of(vector_function *function, size_t n)
{
    ad_real *x = zeroed(n, sizeof *x), *y = zeroed(n, sizeof *y);
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, filled(n, 0.5), n));
    function(x, y, n);
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({x, n}), AD_SPANS({y, n}));
}

typedef struct tables {
    ad_table *x, *y;
} tables;

/* Runs the body for each of these turns, with tables of x and of y. */
static void for_each_entry(const ad_real *x, ad_real *y, size_t n, size_t begin, size_t end,
                           ad_turn_function body)
{
    tables t;
    OK(ad_table_new(x, n, &t.x));
    OK(ad_table_new(NULL, n, &t.y));
    OK(ad_for((double)begin, (double)end, NULL, 0, body, &t));
    for (size_t i = 0; i < n; i++)
        y[i] = ad_table_get(t.y, (double)i);
    ad_table_free(t.x);
    ad_table_free(t.y);
}

static ad_real is_above_one(const ad_real *state, void *user)
{
    (void)user;
    return ad_gt(state[0], 1);
}

static void take_root(ad_real turn, ad_real *state, void *user)
{
    (void)turn, (void)user;
    state[0] = ad_mul(ad_sqrt(state[0]), 0.5);
}

/* y[i] = g(x[i - 1] x[i]), where g takes half the root of its operand until that is 1 or less. */
static void write_neighbours(ad_real i, ad_real *state, void *user)
{
    (void)state;
    const tables *t = user;
    ad_real product = ad_mul(ad_table_get(t->x, ad_sub(i, 1)), ad_table_get(t->x, i));
    ad_while(is_above_one, &product, 1, take_root, NULL);
    ad_table_set(t->y, i, product);
}

static void neighbours(const ad_real *x, ad_real *y, size_t n)
{
    for_each_entry(x, y, n, 1, n, write_neighbours);
}

/* The Jacobian of `neighbours`, and the Hessian of its sum, from g(p) = c p^e. */
static void differentiate_neighbours(const double *x, size_t n, double *jacobian, double *hessian)
{
    for (size_t i = 1; i < n; i++) {
        const double a = x[i - 1], b = x[i];
        double y = a * b, e = 1;
        while (y > 1) {
            y = sqrt(y) / 2;
            e /= 2;
        }
        jacobian[i * n + i - 1] = e * y / a;
        jacobian[i * n + i] = e * y / b;
        hessian[(i - 1) * n + i - 1] += e * (e - 1) * y / (a * a);
        hessian[i * n + i] += e * (e - 1) * y / (b * b);
        hessian[i * n + i - 1] = hessian[(i - 1) * n + i] = e * e * y / (a * b);
    }
}

/* Runs a program with one argument and one result, as a batch of one item. */
static double *in_batch(ad_space space, const ad_program *program, const double *x, size_t n,
                        size_t m)
{
    ad_view *in = VIEW(x, AD_SHAPE(1, (int64_t)n), .space = space);
    ad_view *out = dirtied(VIEW(NULL, AD_SHAPE(1, (int64_t)m), .space = space));
    OK(ad_batch_eval(program, AD_VIEWS(in), AD_VIEWS(out), NULL));
    return values_of(out);
}

EXECUTOR_TEST(derive_control, dense_matrices_pass_through_nested_loops_and_tables)
{
    const size_t n = 9;
    const double *x = uniform(n, 0.5, 5);
    double *jacobian = filled(n * n, 0), *hessian = filled(n * n, 0);
    differentiate_neighbours(x, n, jacobian, hessian);
    const ad_program *f = program_of(neighbours, n);
    ALL_NEAR(in_batch(space, DERIVED(ad_program_jacobian, f, .highest_only = true), x, n, n * n),
             jacobian, n * n, 1e-12);
    ALL_NEAR(in_batch(space, DERIVED(ad_program_hessian, f, .highest_only = true), x, n, n * n),
             hessian, n * n, 1e-12);
}

TEST(derive_control, products_pass_through_nested_loops_and_tables)
{
    const size_t n = 30;
    const double *x = uniform(n, 0.5, 5), *v = uniform(n, -1, 1);
    double *jacobian = filled(n * n, 0), *hessian = filled(n * n, 0), *want = filled(3 * n, 0);
    differentiate_neighbours(x, n, jacobian, hessian);
    for (size_t e = 0; e < n * n; e++) {
        want[e / n] += jacobian[e] * v[e % n];
        want[n + e % n] += jacobian[e] * v[e / n];
        want[2 * n + e / n] += hessian[e] * v[e % n];
    }
    deriver *const derivers[] = {ad_program_jvp, ad_program_vjp, ad_program_hvp};
    const ad_program *f = program_of(neighbours, n);
    for (size_t k = 0; k < COUNT(derivers); k++)
        ALL_NEAR(AT(DERIVED(derivers[k], f, .highest_only = true), x, v), want + k * n, n, 1e-11);
}

static bool is_band(const ad_pattern *pattern, int32_t first_row)
{
    bool holds = true;
    for (size_t e = 0; e < pattern->entry_count; e++) {
        const int32_t row = pattern->rows[e], below = row - pattern->columns[e];
        holds &= row >= first_row && (below == 0 || below == 1);
    }
    return holds;
}

/* The larger size is not unrolled. */
TEST(derive_control, affine_indices_give_exact_patterns_around_a_while_loop)
{
    const size_t sizes[] = {12, 20000};
    for (size_t k = 0; k < COUNT(sizes); k++) {
        const ad_program *f = program_of(neighbours, sizes[k]);
        ad_pattern *pattern;
        OK(ad_program_jacobian_pattern(f, NULL, &pattern));
        cr_expect(is_band(pattern, 1) && pattern->entry_count == 2 * sizes[k] - 2);
        ad_pattern_free(pattern);
        OK(ad_program_hessian_pattern(f, NULL, &pattern));
        cr_expect(is_band(pattern, 0) && pattern->entry_count == 2 * sizes[k] - 1);
        ad_pattern_free(pattern);
    }
}

/* y[i] is x[i + 1] or x[i + 2], as x[0] says. */
static void write_chosen(ad_real i, ad_real *state, void *user)
{
    (void)state;
    const tables *t = user;
    const ad_real offset = ad_add(ad_gt(ad_table_get(t->x, 0), 0), 1);
    ad_table_set(t->y, i, ad_table_get(t->x, ad_add(i, offset)));
}

static void chosen(const ad_real *x, ad_real *y, size_t n)
{
    for_each_entry(x, y, n, 0, n - 2, write_chosen);
}

TEST(derive_control, an_index_from_the_point_gives_the_entries_that_it_can_reach)
{
    ad_pattern *pattern;
    OK(ad_program_jacobian_pattern(program_of(chosen, 20), NULL, &pattern));
    cr_expect_eq(pattern->entry_count, 36);
    for (size_t e = 0; e < pattern->entry_count; e++)
        cr_expect_eq(pattern->columns[e], pattern->rows[e] + 1 + (int32_t)(e % 2));
    ad_pattern_free(pattern);
}

#ifdef HAVE_COLPACK

TEST(derive_control, a_sparse_hessian_of_a_loop_takes_few_directions)
{
    const size_t n = 200;
    const double *x = uniform(n, 0.5, 5);
    double *hessian = filled(n * n, 0), *want = filled(2 * n, 0);
    differentiate_neighbours(x, n, filled(n * n, 0), hessian);
    ad_program *derivative;
    ad_pattern *pattern;
    OK(ad_program_sparse_hessian(program_of(neighbours, n),
                                 &(ad_derive_options){.highest_only = true}, &derivative,
                                 &pattern));
    cr_assert(pattern->directions <= 3 && pattern->entry_count < 2 * n);
    for (size_t e = 0; e < pattern->entry_count; e++)
        want[e] = hessian[(size_t)pattern->rows[e] * n + (size_t)pattern->columns[e]];
    ALL_NEAR(AT(keep_program(derivative), x), want, pattern->entry_count, 1e-12);
    ad_pattern_free(pattern);
}

#endif

/* Each turn reads the entry that the state chooses. */
static void hop(ad_real turn, ad_real *state, void *user)
{
    (void)turn;
    const ad_real index = ad_floor(ad_mul(ad_fabs(ad_sin(ad_mul(state[0], 7))), 99));
    state[0] = ad_add(ad_mul(state[0], 0.5), ad_exp(ad_mul(state[0], ad_table_get(user, index))));
}

static ad_real hopped(const ad_real *x)
{
    ad_table *table;
    OK(ad_table_new(x, 100, &table));
    ad_real state = x[0];
    OK(ad_for(0, 12, &state, 1, hop, table));
    ad_table_free(table);
    return state;
}

EXECUTOR_TEST(derive_control, the_dense_hessian_of_a_table_does_not_grow_with_its_directions)
{
    const size_t n = 100;
    const double *x = uniform(n, -0.5, 0.1);
    const ad_program *f = compiled_at(hopped, x, n);
    const ad_program *hessian = DERIVED(ad_program_hessian, f, .highest_only = true);
    const ad_program *product = DERIVED(ad_program_hvp, f, .highest_only = true);
    cr_expect_lt(program_stats(hessian, NULL).nodes, 20 * program_stats(product, NULL).nodes);
    const double *matrix = in_batch(space, hessian, x, n, n * n), *v = uniform(n, 1, 2);
    double *want = filled(n, 0);
    for (size_t e = 0; e < n * n; e++)
        want[e / n] += matrix[e] * v[e % n];
    ALL_NEAR(AT(product, x, v), want, n, 1e-9);
}

static void add_product(ad_real i, ad_real *state, void *user)
{
    const ad_real left = ad_table_get(user, ad_sub(i, 1));
    state[0] = ad_add(state[0], ad_mul(left, ad_table_get(user, i)));
}

enum {
    LONG = 20000
};

static ad_real chained(const ad_real *x)
{
    ad_table *table;
    OK(ad_table_new(x, LONG, &table));
    ad_real sum = ad_const(0);
    OK(ad_for(1, LONG, &sum, 1, add_product, table));
    ad_table_free(table);
    return sum;
}

TEST(derive_control, the_gradient_of_a_long_loop_is_a_short_program)
{
    const double *x = counting(LONG);
    const ad_program *gradient =
        DERIVED(ad_program_jacobian, compiled_at(chained, x, LONG), .highest_only = true);
    cr_expect_lt(program_stats(gradient, NULL).nodes, 50);
    double *want = filled(LONG, 0);
    for (size_t i = 0; i < LONG; i++)
        want[i] = (i ? x[i - 1] : 0) + (i + 1 < LONG ? x[i + 1] : 0);
    ALL_NEAR(AT(gradient, x), want, LONG, 0);
}

static void add_root(ad_real *state, void *user)
{
    state[0] = ad_add(state[0], ad_sqrt(*(const ad_real *)user));
}

static void add_if_positive(ad_real turn, ad_real *state, void *user)
{
    const ad_real *x = user;
    ad_real shifted = ad_sub(x[0], turn);
    ad_if(ad_gt(shifted, 0), state, 1, add_root, NULL, &shifted);
    state[1] = ad_sub(ad_sin(state[1]), state[1]);
}

/* The first result leaves out the roots of 0 and less. The second is flat in a root of x[1]. */
static void roots(const ad_real *x, ad_real *y, size_t n)
{
    y[0] = ad_const(0);
    y[1] = ad_sqrt(x[1]);
    OK(ad_for(0, ad_floor(ad_add(x[0], 2)), y, n, add_if_positive, (void *)x));
}

TEST(derive_control, a_zero_has_the_same_rights_in_a_loop_as_outside)
{
    const ad_program *f = program_of(roots, 2);
    const ad_program *forward = DERIVED(ad_program_jvp, f, .highest_only = true);
    const ad_program *reverse = DERIVED(ad_program_vjp, f, .highest_only = true);
    const double at[] = {1, 0};
    ALL_SAME(AT(forward, at, DOUBLES(1, 0)), 0.5, 0);
    ALL_SAME(AT(reverse, at, DOUBLES(1, 0)), 0.5, 0);
    ALL_SAME(results_with(AD_ERROR_NUMERIC, forward, AD_ARGUMENTS(at, DOUBLES(0, 1))), 0, NAN);
    ALL_SAME(results_with(AD_ERROR_NUMERIC, reverse, AD_ARGUMENTS(at, DOUBLES(0, 1))), 0, NAN);
}

TEST(derive_control, a_listing_indents_regions_and_the_statistics_count_columns)
{
    const ad_program *f = compiled_at(hopped, filled(100, 0.1), 100);
    const char *listing = program_text(f, AD_FORMAT_LISTING);
    CONTAINS(listing, " = argument 0[0:100]\n");
    CONTAINS(listing, " = loop(0, 12)\n  v");
    CONTAINS(listing, " = last(v");
    cr_expect_eq(occurrences(listing, "\n"), program_stats(f, NULL).nodes);
    cr_expect_eq(program_stats(f, NULL).inputs, 100);
    CONTAINS(program_text(f, AD_FORMAT_GRAPHVIZ), "= get(v");
}
