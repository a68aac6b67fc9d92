/* Derivative programs at one point. At x = (1, 2, 3, 4) and p = 1, problem 71 has
 * f = 27 and g = (24, 30), and its derivatives were worked out on paper. */
#include "derived.h"

#define X DOUBLES(1, 2, 3, 4), DOUBLES(1)

enum {
    ONLY_X = 1 << 1,
    ONLY_F = 1 << 1
};

TEST(derive_programs, tangents_follow_the_results_one_direction_after_another)
{
    const ad_program *jvp = DERIVED(ad_program_jvp, problem_71(), .directions = 2);
    ALL_SAME(AT(jvp, X, DOUBLES(1, 0, 0, 0, 0, 1, 0, -1), DOUBLES(0, 10)), 27, 24, 30, 28, 238, 24,
             2, 6, -4);
}

TEST(derive_programs, adjoints_follow_the_results_one_seed_after_another)
{
    const ad_program *vjp = DERIVED(ad_program_vjp, problem_71(), .directions = 2);
    ALL_SAME(AT(vjp, X, DOUBLES(1, 0), DOUBLES(0, 0, 1, -1)), 27, 24, 30, 28, 4, 5, 6, 22, 8, 2, -2,
             24, 0);
}

TEST(derive_programs, a_jacobian_is_row_major_whether_wide_or_tall)
{
    ALL_SAME(AT(DERIVED(ad_program_jacobian, problem_71(), .highest_only = true), X), 28, 4, 5, 6,
             24, 24, 12, 8, 6, 0, 2, 4, 6, 8, 0);
    ALL_SAME(AT(DERIVED(ad_program_jacobian, problem_71(), .passive_arguments = 1), X), 27, 24, 30,
             24, 0, 0);
}

TEST(derive_programs, a_hessian_is_of_the_sum_or_of_the_weighted_sum)
{
    const ad_program *of_f = DERIVED(ad_program_hessian, problem_71(), .passive_arguments = ONLY_X,
                                     .passive_results = ONLY_F);
    ALL_SAME(AT(of_f, X), 27, 24, 30, 28, 4, 5, 6, 8, 4, 4, 7, 4, 0, 0, 1, 4, 0, 0, 1, 7, 1, 1, 0);
    const ad_program *weighted = DERIVED(ad_program_hessian, problem_71(), .weighted = true,
                                         .passive_arguments = ONLY_X, .highest_only = true);
    ALL_SAME(AT(weighted, X, DOUBLES(2), DOUBLES(1, 10)), 36, 20, 16, 20, 20, 20, 4, 5, 16, 4, 20,
             4, 20, 5, 4, 20);
}

TEST(derive_programs, a_product_comes_with_the_gradient)
{
    const ad_program *hvp = DERIVED(ad_program_hvp, problem_71(), .passive_results = ONLY_F);
    ALL_SAME(AT(hvp, X, DOUBLES(1, 0, 0, -1), DOUBLES(1)), 27, 24, 30, 28, 4, 5, 6, 24, 29, 7, 7,
             13, 22);
}

static ad_real sine_of_product(const ad_real *x)
{
    return ad_sin(ad_mul(x[0], x[1]));
}

TEST(derive_programs, passes_compose_to_third_and_fourth_derivatives)
{
    const double a = 0.5, b = 3, s = sin(a * b), c = cos(a * b);
    const ad_program *f = compiled_at(sine_of_product, DOUBLES(1, 1), 2);
    const ad_program *second = DERIVED(ad_program_hessian, f, .highest_only = true);
    const double *third =
        AT(DERIVED(ad_program_jacobian, second, .highest_only = true), DOUBLES(a, b));
    const double aab = -2 * b * s - a * b * b * c, abb = -2 * a * s - a * a * b * c;
    ALL_NEAR(third, DOUBLES(-b * b * b * c, aab, aab, abb, aab, abb, abb, -a * a * a * c), 8,
             1e-14);
    const ad_program *fourth =
        DERIVED(ad_program_hessian, second, .weighted = true, .highest_only = true);
    NEAR(AT(fourth, DOUBLES(a, b), DOUBLES(1, 0, 0, 0))[0], b * b * b * b * s, 1e-14);
}

static ad_real guarded_root(const ad_real *x)
{
    return ad_add(ad_select(ad_gt(x[0], 1), ad_sqrt(x[0]), 1), ad_mul(x[1], x[1]));
}

TEST(derive_programs, the_unused_side_of_a_select_reaches_no_second_derivative)
{
    const ad_program *f = compiled_at(guarded_root, DOUBLES(4, 1), 2);
    const ad_program *hessian = DERIVED(ad_program_hessian, f, .highest_only = true);
    ALL_SAME(AT(hessian, DOUBLES(0, 3)), 0, 0, 0, 2);
    ALL_SAME(AT(hessian, DOUBLES(-1, 3)), 0, 0, 0, 2);
    ALL_SAME(AT(hessian, DOUBLES(4, 3)), -1.0 / 32, 0, 0, 2);
}

static ad_real fused_and_ruled(const ad_real *x)
{
    const ad_real cosine = ad_cos(x[4]);
    const ad_real sine = ad_rule(ad_sin(x[4]), &x[4], &cosine, 1);
    return ad_add(ad_add(ad_norm(x, 2), ad_logsumexp(x + 2, 2)), sine);
}

TEST(derive_programs, rules_and_fused_nodes_have_their_curvature)
{
    const ad_program *f = compiled_at(fused_and_ruled, filled(5, 1), 5);
    const double *h =
        AT(DERIVED(ad_program_hessian, f, .highest_only = true), DOUBLES(3, 4, 7, 7, 2));
    ALL_NEAR(DOUBLES(h[0], h[1], h[6], h[12], h[13], h[24]),
             DOUBLES(16.0 / 125, -12.0 / 125, 9.0 / 125, 0.25, -0.25, -sin(2)), 6, 1e-14);
}

TEST(derive_programs, an_external_function_has_tangents_and_adjoints)
{
    const double s = sin(0.5), c = cos(0.5), *x = DOUBLES(2, 0.5), *unit = DOUBLES(1, 0, 0, 1);
    const ad_derive_options two = {.directions = 2, .highest_only = true};
    ALL_NEAR(AT(derived(ad_program_jvp, polar_program(), two), x, unit),
             DOUBLES(c, s, -2 * s, 2 * c), 4, 1e-15);
    ALL_NEAR(AT(derived(ad_program_vjp, polar_program(), two), x, unit),
             DOUBLES(c, -2 * s, s, 2 * c), 4, 1e-15);
}

TEST(derive_programs, an_external_function_is_refused_by_name_at_second_order)
{
    deriver *const firsts[] = {ad_program_jvp, ad_program_vjp, ad_program_jacobian};
    const char *words = "\"polar\" has no second-order rule";
    ad_program *second;
    FAILS(ad_program_hvp(polar_program(), NULL, &second), AD_ERROR_UNSUPPORTED, words);
    FAILS(ad_program_hessian(polar_program(), NULL, &second), AD_ERROR_UNSUPPORTED, words);
    for (size_t i = 0; i < COUNT(firsts); i++)
        for (size_t j = 0; j < COUNT(firsts); j++) {
            FAILS(firsts[j](DERIVED(firsts[i], polar_program(), 0), NULL, &second),
                  AD_ERROR_UNSUPPORTED, words);
            cr_expect_null(second);
        }
}

TEST(derive_programs, bad_options_are_refused)
{
    const ad_program *f = problem_71();
    ad_program *d;
#define WITH(...) f, &(ad_derive_options){__VA_ARGS__}, &d
    FAILS(ad_program_jvp(NULL, NULL, &d), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_program_jvp(f, NULL, NULL), AD_ERROR_ARGUMENT, "NULL");
    FAILS(ad_program_jvp(WITH(.passive_arguments = 4)), AD_ERROR_ARGUMENT, "bit 2");
    FAILS(ad_program_vjp(WITH(.passive_results = 1U << 31)), AD_ERROR_ARGUMENT, "bit 31");
    FAILS(ad_program_jvp(WITH(.weighted = true)), AD_ERROR_ARGUMENT, "weighted");
    FAILS(ad_program_hessian(WITH(.directions = 2)), AD_ERROR_ARGUMENT, "directions");
    FAILS(ad_program_hvp(WITH(.directions = SIZE_MAX)), AD_ERROR_LIMIT, "limit");
    FAILS(ad_program_hvp(WITH(.directions = 1 << 25)), AD_ERROR_LIMIT, "limit");
    for (int order = 0; order < 4; order++)
        f = DERIVED(ad_program_jvp, f, 0);
    FAILS(ad_program_jvp(WITH(0)), AD_ERROR_LIMIT, "64 arguments");
}
