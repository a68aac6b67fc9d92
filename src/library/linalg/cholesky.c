/* ad_cholesky, which finds the lower triangular L with A = L L^T. A prime marks an adjoint.
 *
 * Let P be the lower triangle of L^T L', with its diagonal halved. Then the pullback adds L^-T P
 * L^-1 to A', folded onto the triangle of A that was read. */
#include "base/fpu.h"
#include "library/linalg/node.h"
#include "library/linalg/tangents.h"

static ad_status pull_back(const ad_matrix_node *node, const ad_view *seeds, double seed)
{
    (void)seed;
    ad_factors factors;
    AD_TRY(ad_matrix_node_factors(node, &factors));
    const ad_view upper = ad_matrix_of(&factors.matrix, true);
    AD_SCOPED_VIEW slopes = {0};
    AD_TRY(ad_matrix_temporary(seeds->spec.space, ad_rows(seeds), ad_rows(seeds), &slopes));
    /* Seeds above the diagonal belong to constant zeros. They are cleared because BLAS would give
     * NaN for an infinite one times a zero of L. */
    AD_TRY(ad_matrix_assign(seeds, (ad_triangle_weights){.below = 1, .on = 1}, seeds));
    AD_TRY(ad_matrix_multiply(&slopes, false, 1, &upper, seeds));
    AD_TRY(ad_matrix_assign(&slopes, (ad_triangle_weights){.below = 1, .on = 0.5}, &slopes));
    const ad_view transposed = ad_matrix_of(&slopes, true);
    AD_TRY(ad_triangular_solve(&slopes, &upper, true));
    AD_TRY(ad_triangular_solve(&transposed, &upper, true));
    ad_view adjoint;
    AD_TRY(ad_adjoint_open(&node->a, &adjoint));
    return ad_add_structured_adjoint(node->structure, &adjoint, &slopes);
}

static ad_status cholesky(const ad_view *factor, const ad_view *a,
                          const ad_cholesky_options *options)
{
    static const ad_matrix_rule rule = {
        .name = "ad_cholesky", .pull_back = pull_back, .overwrites_seeds = true};
    if (factor->spec.tangents || a->spec.tangents)
        return ad_cholesky_with_tangents(factor, a, options);
    AD_SCOPED_MATRIX_NODE node = {.rule = &rule, .structure = AD_POSITIVE_DEFINITE};
    AD_TRY(ad_matrix_node_open(&node, factor, a, NULL));
    if (ad_rows(factor) != ad_rows(a) || ad_columns(factor) != ad_rows(a) ||
        ad_columns(a) != ad_rows(a))
        return ad_fail(AD_ERROR_SHAPE,
                       "ad_cholesky: the matrix is %s and the factor %s; they must be square, and "
                       "of one size",
                       ad_view_to_text(a).text, ad_view_to_text(factor).text);
    node.a = ad_matrix_of(&node.a, options->upper);
    node.result = ad_matrix_of(&node.result, options->upper);
    AD_SCOPED_FACTORS factors = {0};
    AD_TRY(ad_matrix_node_factorise(&node, &factors, NULL));
    AD_TRY(ad_matrix_store(&node.result, &factors.matrix));
    return ad_matrix_node_record(&node);
}

ad_status ad_cholesky(ad_view *factor, ad_view *a, const ad_cholesky_options *options)
{
    AD_HOLD_TRAPS;
    if (!factor || !a)
        return ad_tape_keep_error(ad_fail_null("the views"));
    return ad_tape_keep_error(cholesky(factor, a, options ? options : &(ad_cholesky_options){0}));
}
