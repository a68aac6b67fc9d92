#include "derived.h"

/* The pattern as text, such as "10 01" for the identity. It also checks the order and CSR. */
static const char *picture(ad_pattern *pattern)
{
    const size_t width = pattern->column_count + 1;
    char *text = zeroed(pattern->row_count * width + 1, 1);
    for (size_t i = 0; i + 1 < pattern->row_count * width; i++)
        text[i] = i % width == width - 1 ? ' ' : '0';
    cr_expect_eq((size_t)pattern->row_starts[pattern->row_count], pattern->entry_count);
    for (int32_t e = 0; e < (int32_t)pattern->entry_count; e++) {
        const int32_t row = pattern->rows[e];
        cr_expect(pattern->row_starts[row] <= e && e < pattern->row_starts[row + 1]);
        cr_expect(e == pattern->row_starts[row] || pattern->columns[e - 1] < pattern->columns[e]);
        text[(size_t)row * width + (size_t)pattern->columns[e]] = '1';
    }
    ad_pattern_free(pattern);
    return text;
}

TEST(sparse, a_pattern_has_both_sides_of_a_select_and_nothing_that_is_flat)
{
    ad_real x[5];
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, filled(5, 0), 5));
    const ad_real y[] = {ad_select(ad_gt(x[0], 0), ad_exp(x[1]), ad_mul(x[2], x[3])),
                         ad_mul(ad_floor(x[0]), x[4]), ad_const(1),
                         ad_add(ad_stop_gradient(x[1]), ad_fabs(x[0]))};
    OK(ad_tape_end(tape));
    const ad_program *f = compiled(tape, AD_SPANS({x, 5}), AD_SPANS({y, 4}));
    ad_pattern *pattern;
    OK(ad_program_jacobian_pattern(f, NULL, &pattern));
    cr_expect_str_eq(picture(pattern), "01110 00001 00000 10000");
    OK(ad_program_hessian_pattern(f, NULL, &pattern));
    cr_expect_str_eq(picture(pattern), "00000 01000 00000 00100 00000");
    FAILS(ad_program_hessian_pattern(f, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_program_sparse_hessian(f, NULL, NULL, &pattern), AD_ERROR_ARGUMENT, "NULL");
    cr_expect_null(pattern);
}

#ifdef HAVE_COLPACK

TEST(sparse, the_lagrangian_takes_a_factor_and_multipliers)
{
    const ad_derive_options options = {
        .passive_arguments = 2, .weighted = true, .highest_only = true};
    ad_program *hessian;
    ad_pattern *pattern;
    OK(ad_program_sparse_hessian(problem_71(), &options, &hessian, &pattern));
    cr_expect_str_eq(picture(pattern), "1000 1100 1110 1111");
    ALL_SAME(AT(keep_program(hessian), DOUBLES(1, 2, 3, 4), DOUBLES(2), DOUBLES(1), DOUBLES(1, 10)),
             36, 20, 20, 16, 4, 20, 20, 5, 4, 20);
}

enum {
    N = 2000
};

/* Result 0 holds x[i]^2 x[i + 1]; result 1 is x[0] times the sum of the other squares. */
static ad_program *chain(void)
{
    ad_real *x = zeroed(N, sizeof *x), *y = zeroed(N, sizeof *y);
    ad_tape *tape = begun_tape();
    OK(ad_inputs(x, filled(N, 0), N));
    for (int i = 0; i + 1 < N; i++)
        y[i] = ad_mul(ad_mul(x[i], x[i]), x[i + 1]);
    const ad_real total = ad_mul(x[0], ad_squared_norm(x + 1, N - 1));
    OK(ad_tape_end(tape));
    return compiled(tape, AD_SPANS({x, N}), AD_SPANS({y, N - 1}, {&total, 1}));
}

/* At x[i] = i + 1. */
static void check_chain(bool hessian, uint32_t passive, size_t entries, size_t most_directions,
                        double (*want)(double row, double column))
{
    const ad_derive_options options = {.passive_results = passive, .highest_only = true};
    ad_program *program;
    ad_pattern *pattern;
    OK((hessian ? ad_program_sparse_hessian : ad_program_sparse_jacobian)(chain(), &options,
                                                                          &program, &pattern));
    cr_assert_eq(pattern->entry_count, entries);
    cr_expect_leq(pattern->directions, most_directions);
    const double *got = AT(keep_program(program), counting(N + 1) + 1);
    for (size_t e = 0; e < entries; e++)
        SAME(got[e], want(pattern->rows[e] + 1, pattern->columns[e] + 1));
    ad_pattern_free(pattern);
}

static double band_slope(double row, double column)
{
    return row == column ? 2 * row * (row + 1) : row * row;
}

TEST(sparse, a_banded_jacobian_needs_as_many_directions_as_the_band_is_wide)
{
    check_chain(false, 2, 2 * (size_t)(N - 1), 2, band_slope);
}

static double row_slope(double row, double column)
{
    return column > row ? 2 * column : N * (N + 1.0) * (2 * N + 1) / 6 - 1;
}

TEST(sparse, a_full_row_is_found_by_one_seed)
{
    check_chain(false, 1, N, 1, row_slope);
}

static double band_curvature(double row, double column)
{
    return row == column ? 2 * (row + 1) : 2 * column;
}

TEST(sparse, a_tridiagonal_hessian_needs_a_few_directions)
{
    check_chain(true, 2, 2 * (size_t)(N - 1), 4, band_curvature);
}

static double arrow_curvature(double row, double column)
{
    return row == column ? 2 : 2 * row;
}

TEST(sparse, symmetry_gives_an_arrowhead_from_two_directions)
{
    check_chain(true, 1, 2 * (size_t)(N - 1), 2, arrow_curvature);
}

static ad_real linear(const ad_real *x)
{
    return ad_sub(x[0], ad_mul(3, x[1]));
}

TEST(sparse, a_linear_function_has_an_empty_hessian_and_an_external_one_is_refused)
{
    ad_program *hessian;
    ad_pattern *pattern;
    OK(ad_program_sparse_hessian(compiled_at(linear, DOUBLES(1, 1), 2), NULL, &hessian, &pattern));
    cr_expect_str_eq(picture(pattern), "00 00");
    ALL_SAME(AT(keep_program(hessian), DOUBLES(5, 1)), 2, 1, -3);
    FAILS(ad_program_sparse_hessian(polar_program(), NULL, &hessian, &pattern),
          AD_ERROR_UNSUPPORTED, "\"polar\"");
    cr_expect(!hessian && !pattern);
}

#else

TEST(sparse, colouring_says_that_it_lacks_colpack)
{
    ad_program *jacobian;
    ad_pattern *pattern;
    FAILS(ad_program_sparse_jacobian(problem_71(), NULL, &jacobian, &pattern), AD_ERROR_UNAVAILABLE,
          "needs ColPack");
    cr_expect(!jacobian && !pattern);
}

#endif
