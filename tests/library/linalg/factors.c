/* ad_cholesky, ad_solve and ad_logdet. */
#include "oracle.h"

EXECUTOR_SUITE(linalg_factors)

enum {
    STRUCTURES = 4
};

static ad_status factor_views(ad_view *result, ad_view *a, ad_view *b, const problem *p)
{
    (void)b;
    return ad_cholesky(result, a, p->options);
}

static void factor_scalars(ad_real *result, const ad_real *a, const ad_real *b, const problem *p)
{
    (void)b;
    const bool upper = ((const ad_cholesky_options *)p->options)->upper;
    const ptrdiff_t n = p->a.rows, down = upper ? 1 : n, across = upper ? n : 1;
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t j = 0; j < n; j++) {
            const ptrdiff_t at = i * down + j * across;
            ad_real rest = j <= i ? a[at] : ad_const(0);
            for (ptrdiff_t k = 0; k < j && j <= i; k++)
                rest = ad_sub(rest,
                              ad_mul(result[i * down + k * across], result[j * down + k * across]));
            result[at] = j > i ? rest : j == i ? ad_sqrt(rest) : ad_div(rest, result[j * (n + 1)]);
        }
}

/* Gauss-Jordan elimination, which leaves the solutions in x. Returns the determinant. */
static ad_real eliminate(ad_real *a, int n, ad_real *x, int width)
{
    ad_real determinant = ad_const(1);
    for (int c = 0; c < n; c++) {
        int best = c;
        for (int i = c + 1; i < n; i++)
            best = fabs(ad_peek(a[i * n + c])) > fabs(ad_peek(a[best * n + c])) ? i : best;
        const ad_real pivot = a[best * n + c];
        determinant = ad_mul(determinant, best == c ? pivot : ad_neg(pivot));
        for (int j = 0; j < n + width; j++) {
            ad_real *column = j < n ? a + j : x + (j - n);
            const ptrdiff_t step = j < n ? n : width;
            const ad_real scaled = ad_div(column[best * step], pivot);
            column[best * step] = column[c * step];
            column[c * step] = scaled;
        }
        for (int i = 0; i < n; i++) {
            const ad_real factor = ad_neg(a[i * n + c]);
            for (int j = 0; j < n && i != c; j++)
                a[i * n + j] = ad_fma(factor, a[c * n + j], a[i * n + j]);
            for (int j = 0; j < width && i != c; j++)
                x[i * width + j] = ad_fma(factor, x[c * width + j], x[i * width + j]);
        }
    }
    return determinant;
}

static ad_status solve_views(ad_view *result, ad_view *a, ad_view *b, const problem *p)
{
    return ad_solve(result, a, b, p->options);
}

static void solve_scalars(ad_real *result, const ad_real *a, const ad_real *b, const problem *p)
{
    const ad_solve_options *options = p->options;
    const int n = p->a.rows, width = columns_of(p->b);
    for (int i = 0; i < n * width; i++)
        result[i] = b[i];
    eliminate(expanded(a, n, options->structure, options->transpose), n, result, width);
}

/* The sign is folded in, so that it is checked too. */
static ad_status logdet_views(ad_view *result, ad_view *a, ad_view *b, const problem *p)
{
    (void)b;
    ad_real logarithm;
    int sign;
    OK(ad_logdet(a, p->options, &logarithm, &sign));
    ad_view *held = VIEW(NULL, AD_SHAPE(1), .adjoint = true);
    OK(ad_store(held, 0, ad_mul(sign, logarithm)));
    return ad_deep_copy(result, held);
}

static void logdet_scalars(ad_real *result, const ad_real *a, const ad_real *b, const problem *p)
{
    (void)b;
    const ad_structure structure = ((const ad_logdet_options *)p->options)->structure;
    const int n = p->a.rows;
    const ad_real determinant = eliminate(expanded(a, n, structure, false), n, NULL, 0);
    *result = ad_mul(ad_peek(determinant) < 0 ? -1 : 1, ad_log(ad_fabs(determinant)));
}

static void check_cholesky(int n, bool upper, ad_space space)
{
    const double *lower = matrix_for(AD_POSITIVE_DEFINITE, n);
    double *a = filled((size_t)n * (size_t)n, 0);
    for (int i = 0; i < n * n; i++)
        a[i] = lower[upper ? i % n * n + i / n : i];
    const ad_cholesky_options options = {.upper = upper};
    check_problem(&(problem){{n, n}, {n, n}, {0, 0}, a, factor_views, factor_scalars, &options},
                  space);
}

static void check_solve(int n, int width, ad_solve_options options, ad_space space)
{
    const shape b = {n, width};
    const double *a = matrix_for(options.structure, n);
    check_problem(&(problem){b, {n, n}, b, a, solve_views, solve_scalars, &options}, space);
}

static void check_logdet(int n, ad_structure structure, ad_space space)
{
    const double *a = matrix_for(structure, n);
    const ad_logdet_options options = {.structure = structure};
    check_problem(
        &(problem){{1, VECTOR}, {n, n}, {0, 0}, a, logdet_views, logdet_scalars, &options}, space);
}

EXECUTOR_TEST(linalg_factors, cholesky_matches_the_scalar_tape)
{
    check_cholesky(5, false, space);
    check_cholesky(5, true, space);
}

EXECUTOR_TEST(linalg_factors, solves_match_the_scalar_tape)
{
    for (int s = 0; s < 2 * STRUCTURES; s++) {
        const ad_solve_options options = {.structure = s / 2, .transpose = s % 2};
        check_solve(5, 3, options, space);
        check_solve(5, VECTOR, options, space);
    }
}

EXECUTOR_TEST(linalg_factors, logdet_matches_the_scalar_tape)
{
    for (int s = 0; s < STRUCTURES; s++)
        check_logdet(5, s, space);
    check_logdet(4, AD_GENERAL, space); /* with an odd number of exchanges */
}

TEST(linalg_factors, extents_of_one_and_zero_are_right)
{
    for (int n = 0; n < 3; n++) {
        check_cholesky(n, false, AD_HOST);
        for (int s = 0; s < STRUCTURES; s++) {
            check_solve(n, (n + s) % 3, (ad_solve_options){.structure = s}, AD_HOST);
            check_logdet(n, s, AD_HOST);
            release_fixtures();
        }
    }
}

#define MATRIX(n, ...) VIEW(DOUBLES(__VA_ARGS__), AD_SHAPE(n, n), .space = space, .adjoint = true)

/* Large enough for blocked algorithms. The matrix min(i, j) + 1 has the determinant 1, a
 * factor of ones, and an inverse of second differences. */
EXECUTOR_TEST(linalg_factors, a_large_matrix_matches_its_closed_forms)
{
    const int n = 300;
    const size_t size = (size_t)n * (size_t)n;
    double *values = filled(size, 0), *ones = filled(size, 0), *inverse = filled(size, 0);
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            values[i * n + j] = fmin(i, j) + 1;
            ones[i * n + j] = j <= i;
            inverse[i * n + j] = i == j ? 1 + (i < n - 1) : -(i - j == 1 || j - i == 1);
        }
    ad_view *a = VIEW(values, AD_SHAPE(n, n), .space = space, .adjoint = true);
    ad_view *factor = VIEW(NULL, AD_SHAPE(n, n), .space = space, .adjoint = true);
    ad_real general, by_factor;
    ad_tape *tape = begun_tape();
    OK(ad_cholesky(factor, a, NULL));
    OK(ad_logdet(factor, &(ad_logdet_options){.structure = AD_LOWER_TRIANGULAR}, &by_factor, NULL));
    OK(ad_logdet(a, NULL, &general, NULL));
    sweep(tape, general);
    cr_expect_lt(fabs(ad_value(general)) + fabs(ad_value(by_factor)), 1e-9);
    ALL_CLOSE(values_of(factor), ones, size, 1e-12);
    ALL_CLOSE(adjoints_of(a), inverse, size, 1e-9);
    OK(ad_grad(tape, by_factor, NULL, 0, NULL));
    for (size_t i = 0; i < size; i++)
        inverse[i] *= i % (size_t)(n + 1) ? ones[i] : 0.5;
    ALL_CLOSE(adjoints_of(a), inverse, size, 1e-9);
}

EXECUTOR_TEST(linalg_factors, the_destination_may_be_an_operand)
{
    /* The factor's first entry is the root of the first. Nothing above the diagonal counts. */
    ad_view *a = MATRIX(2, 4, 99, 2, 10);
    ad_tape *tape = begun_tape();
    OK(ad_cholesky(a, a, NULL));
    sweep(tape, weighted_sum(a, DOUBLES(1, INFINITY, 0, 0)));
    ALL_NEAR(values_of(a), DOUBLES(2, 0, 1, 3), 4, 1e-15);
    ALL_CLOSE(adjoints_of(a), DOUBLES(0.25, 0, 0, 0), 4, 1e-15);

    /* The trace of A^-1 B, written over A and then over B. */
    for (int into_b = 0; into_b < 2; into_b++) {
        ad_view *lower = MATRIX(2, 2, NAN, 0, 4), *b = MATRIX(2, 8, 16, 0, 32);
        ad_view *x = into_b ? b : lower;
        OK(ad_tape_begin(tape));
        OK(ad_solve(x, lower, b, &(ad_solve_options){.structure = AD_LOWER_TRIANGULAR}));
        sweep(tape, weighted_sum(x, DOUBLES(1, 0, 0, 1)));
        ALL_SAME(values_of(x), 4, 8, 0, 8);
        ALL_SAME(adjoints_of(lower), -2, 0, -2, -2);
        ALL_SAME(adjoints_of(b), 0.5, 0, 0, 0.25);
    }
}

EXECUTOR_TEST(linalg_factors, singular_and_indefinite_matrices_are_refused)
{
    const ad_solve_options lower = {.structure = AD_LOWER_TRIANGULAR};
    const ad_solve_options definite = {.structure = AD_POSITIVE_DEFINITE};
    ad_view *x = MATRIX(2, 5, 6, 7, 8), *three = VIEW(NULL, AD_SHAPE(3), .space = space);
    FAILS(ad_solve(x, MATRIX(2, 1, 2, 2, 4), x, NULL), AD_ERROR_NUMERIC, "singular: pivot 1");
    FAILS(ad_solve(x, MATRIX(2, 0, 9, 2, 4), x, &lower), AD_ERROR_NUMERIC, "pivot 0 is zero");
    FAILS(ad_solve(x, MATRIX(2, 1, 2, 3, NAN), x, NULL), AD_ERROR_NUMERIC, "not finite");
    FAILS(ad_solve(x, MATRIX(2, 1, 0, 2, 1), x, &definite), AD_ERROR_NUMERIC, "not positive def");
    FAILS(ad_cholesky(x, MATRIX(2, 1, 0, NAN, 1), NULL), AD_ERROR_NUMERIC, "not positive def");
    ALL_SAME(values_of(x), 5, 6, 7, 8);

    /* Singular but for the rounding of their elements. */
    FAILS(ad_solve(three, MATRIX(3, .1, .2, .3, .4, .5, .6, .7, .8, .9), three, NULL),
          AD_ERROR_NUMERIC, "pivot 2");
    FAILS(ad_cholesky(x, MATRIX(2, 1, 0, 1, 1 + 0x1p-52), NULL), AD_ERROR_NUMERIC, "rounding");

    ad_real y;
    int sign = 1;
    ad_view *flat = MATRIX(2, 1, 2, 2, 4);
    FAILS(ad_logdet(MATRIX(2, 0, 1, 1, 0), NULL, &y, NULL), AD_ERROR_NUMERIC, "negative");
    ad_tape *tape = begun_tape();
    FAILS(ad_logdet(flat, NULL, &y, &sign), AD_ERROR_NUMERIC, "singular");
    FAILS(ad_tape_end(tape), AD_ERROR_NUMERIC, "ad_logdet");
    cr_expect(isnan(ad_value(y)) && sign == 0);
}

EXECUTOR_TEST(linalg_factors, bad_scaling_is_not_taken_for_singularity)
{
    ad_real y;
    OK(ad_logdet(MATRIX(2, 2e100, 1e200, 1e-100, 1), NULL, &y, NULL));
    NEAR(ad_value(y), 100 * M_LN10, 1e-14);
    OK(ad_logdet(MATRIX(2, 2e300, 0, 1e100, 1e-100),
                 &(ad_logdet_options){.structure = AD_POSITIVE_DEFINITE}, &y, NULL));
    NEAR(ad_value(y), 200 * M_LN10, 1e-14);
}

static int64_t small_number(uint64_t *state, int64_t bound)
{
    *state = *state * 2862933555777941757u + 3037000493u;
    return (int64_t)(*state >> 33) % (2 * bound + 1) - bound;
}

/* Multiplies the rows and columns by powers of two, and returns the logarithm of their product. */
static double change_units(double *a, int n, bool symmetric, int64_t most, uint64_t *state)
{
    int total = 0;
    for (int k = 0; k < n; k++) {
        const int row = (int)small_number(state, most);
        const int column = symmetric ? row : (int)small_number(state, most);
        for (int j = 0; j < n; j++) {
            a[k * n + j] = ldexp(a[k * n + j], row);
            a[j * n + k] = ldexp(a[j * n + k], column);
        }
        total += row + column;
    }
    return total * M_LN2;
}

/* A sum of n - 1 outer products of whole numbers is exact, and singular. */
EXECUTOR_TEST(linalg_factors, exactly_singular_matrices_are_refused_in_any_units)
{
    enum {
        N = 8
    };
    uint64_t state = 0;
    ad_view *a = VIEW(NULL, AD_SHAPE(N, N), .space = space);
    ad_view *x = VIEW(NULL, AD_SHAPE(N), .space = space);
    for (int trial = 0; trial < 200; trial++) {
        const bool symmetric = trial % 2;
        double values[N * N] = {0}, left[N], right[N];
        for (int term = 1; term < N; term++) {
            for (int i = 0; i < N; i++) {
                left[i] = (double)small_number(&state, 5);
                right[i] = symmetric ? left[i] : (double)small_number(&state, 5);
            }
            for (int i = 0; i < N; i++)
                for (int j = 0; j < N; j++)
                    values[i * N + j] += left[i] * right[j];
        }
        change_units(values, N, symmetric, trial % 4 < 2 ? 0 : 100, &state);
        OK(write_view(a, values));
        if (symmetric)
            FAILS(ad_cholesky(a, a, NULL), AD_ERROR_NUMERIC, "not positive definite");
        else
            FAILS(ad_solve(x, a, x, NULL), AD_ERROR_NUMERIC, "singular");
    }
}

/* Second differences have the determinant n + 1. */
EXECUTOR_TEST(linalg_factors, a_sparse_matrix_is_factored_in_any_units)
{
    enum {
        N = 12
    };
    uint64_t state = 0;
    ad_view *a = VIEW(NULL, AD_SHAPE(N, N), .space = space);
    for (int trial = 0; trial < 20; trial++) {
        double values[N * N];
        for (int i = 0; i < N; i++)
            for (int j = 0; j < N; j++)
                values[i * N + j] = i == j ? 2 : -(abs(i - j) == 1);
        const double units = change_units(values, N, trial % 2, 100, &state);
        OK(write_view(a, values));
        ad_real y;
        const ad_logdet_options options = {.structure = trial % 2 ? AD_POSITIVE_DEFINITE : 0};
        OK(ad_logdet(a, &options, &y, NULL));
        NEAR(ad_value(y) - units, log(N + 1), 1e-11);
    }
}

/* Without equilibration the first row is the pivot, and swamps the second. */
EXECUTOR_TEST(linalg_factors, a_row_in_large_units_spoils_neither_solution_nor_slopes)
{
    ad_view *b = VIEW(DOUBLES(2e20, 3), AD_SHAPE(2), .space = space, .adjoint = true);
    ad_tape *tape = begun_tape();
    OK(ad_solve(b, MATRIX(2, 2, 1e20, 1, 1), b, NULL));
    sweep(tape, weighted_sum(b, DOUBLES(1, 0)));
    ALL_NEAR(values_of(b), DOUBLES(1, 2), 2, 1e-15);
    ALL_NEAR(adjoints_of(b), DOUBLES(-1e-20, 1), 2, 1e-15);
}

/* Hilbert's matrix of order 10 has a condition number of 1.6e13. The determinant is known. */
EXECUTOR_TEST(linalg_factors, an_ill_conditioned_matrix_passes_while_digits_are_left)
{
    double values[10][10];
    for (int i = 0; i < 10; i++)
        for (int j = 0; j < 10; j++)
            values[i][j] = 1.0 / (i + j + 1);
    ad_view *a = VIEW((double *)values, AD_SHAPE(10, 10), .space = space);
    for (int s = 0; s < 2; s++) {
        ad_real y;
        OK(ad_logdet(a, &(ad_logdet_options){.structure = s ? AD_POSITIVE_DEFINITE : 0}, &y, NULL));
        NEAR(exp(ad_value(y)), 2.164179226431492e-53, 1e-2);
    }
}

TEST(linalg_factors, bad_arguments_are_refused)
{
    const ad_space space = AD_HOST;
    ad_view *a = MATRIX(2, 1, 0, 0, 1), *wide = VIEW(NULL, AD_SHAPE(2, 3));
    ad_view *three = VIEW(NULL, AD_SHAPE(3));
    ad_real y;
    FAILS(ad_cholesky(a, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_cholesky(wide, a, NULL), AD_ERROR_SHAPE, "(2, 3)");
    FAILS(ad_cholesky(a, wide, NULL), AD_ERROR_SHAPE, "square");
    FAILS(ad_solve(a, a, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_solve(a, wide, a, NULL), AD_ERROR_SHAPE, "square");
    FAILS(ad_solve(three, a, three, NULL), AD_ERROR_SHAPE, "b is (3)");
    FAILS(ad_solve(a, a, wide, NULL), AD_ERROR_SHAPE, "b is (2, 3)");
    FAILS(ad_solve(a, a, a, &(ad_solve_options){.structure = 9}), AD_ERROR_ARGUMENT, "structure");
    FAILS(ad_logdet(a, NULL, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_logdet(wide, NULL, &y, NULL), AD_ERROR_SHAPE, "square");
    FAILS(ad_logdet(three, NULL, &y, NULL), AD_ERROR_SHAPE, "a matrix is needed");
}

/* A Gaussian process's covariance with a jitter of 1e-12. Its condition number is 1e15, yet its
 * factors are good. The determinant is at least that of the jitter, and few eigenvalues exceed it.
 */
TEST(linalg_factors, a_covariance_with_a_small_jitter_is_not_taken_for_singular)
{
    enum {
        N = 1000
    };
    static double values[N][N];
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            values[i][j] = exp(-pow((double)(i - j) / N, 2) / 2) + 1e-12 * (i == j);
    ad_view *a = VIEW((double *)values, AD_SHAPE(N, N));
    ad_real y;
    OK(ad_logdet(a, &(ad_logdet_options){.structure = AD_POSITIVE_DEFINITE}, &y, NULL));
    NEAR(ad_value(y), N * log(1e-12), 2e-2);
}
