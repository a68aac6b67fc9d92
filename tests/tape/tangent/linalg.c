/* Tangents and Hessian-vector products through dense linear algebra. */
#include "scenario.h"

EXECUTOR_SUITE(tangent_linalg)

static ad_real products(ad_view *a, ad_view *b, ad_real s)
{
    ad_view *c = like(a), *fixed = VIEW(uniform(CELLS, 0, 1), AD_SHAPE(SIDE, SIDE),
                                        .space = ad_view_describe(a)->space);
    OK(ad_matmul(c, fixed, fixed, NULL));
    OK(ad_matmul(c, a, b, &(ad_matmul_options){.transpose_a = true, .add = true}));
    OK(ad_matmul(c, c, fixed, &(ad_matmul_options){.transpose_b = true}));
    OK(ad_matmul(PART(b, AD_AT(1), AD_ALL), fixed, PART(b, AD_ALL, AD_AT(2)), NULL));
    return ad_fma(cubic(c), ad_mul(s, 1e-3), cubic(b));
}

EXECUTOR_TEST(tangent_linalg, products_with_transposes_aliases_and_plain_operands)
{
    check_scenario(products, space);
}

static ad_solve_options chosen;

static ad_real solves(ad_view *a, ad_view *b, ad_real s)
{
    ad_view *x = PART(like(b), AD_ALL, AD_AT(1));
    OK(ad_solve(x, a, PART(b, AD_AT(0), AD_ALL), &chosen));
    OK(ad_solve(b, a, b, &chosen));
    ad_real logarithm;
    OK(ad_logdet(a, &(ad_logdet_options){.structure = chosen.structure}, &logarithm, NULL));
    return ad_product((ad_real[]){cubic(x), cubic(b), logarithm, s}, 4);
}

EXECUTOR_TEST(tangent_linalg, solves_and_determinants_of_every_structure)
{
    for (int k = 0; k < 8; k++) {
        chosen = (ad_solve_options){.structure = k / 2, .transpose = k % 2};
        check_scenario(solves, space);
    }
}

static ad_real factors(ad_view *a, ad_view *b, ad_real s)
{
    OK(ad_cholesky(b, a, NULL));
    OK(ad_cholesky(a, a, &(ad_cholesky_options){.upper = true}));
    return ad_fma(cubic(a), s, cubic(b));
}

EXECUTOR_TEST(tangent_linalg, cholesky_factors_of_either_triangle)
{
    check_scenario(factors, space);
}
