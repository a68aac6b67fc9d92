/* ad_solve, which computes X = A^-1 B. With a prime marking an adjoint, the pullback finds W = A^-T
 * X' with the saved factors, adds W to B', and subtracts W X^T from A'. */
#include "base/fpu.h"
#include "library/linalg/node.h"
#include "library/linalg/tangents.h"

/* saved[0] holds the factors, and saved[1] holds X^T. The seeds are overwritten with W. */
static ad_status pull_back(const ad_matrix_node *node, const ad_view *seeds, double seed)
{
    (void)seed;
    ad_factors factors;
    ad_view adjoint, solution;
    AD_TRY(ad_matrix_node_factors(node, &factors));
    AD_TRY(ad_factors_solve(&factors, true, seeds));
    if (node->b.spec.adjoint) {
        AD_TRY(ad_adjoint_open(&node->b, &adjoint));
        AD_TRY(
            ad_matrix_add(&adjoint, (ad_triangle_weights){.below = 1, .on = 1, .above = 1}, seeds));
    }
    if (!node->a.spec.adjoint)
        return AD_OK;
    AD_TRY(ad_saved_values_get(node->saved[1], &solution));
    AD_TRY(ad_adjoint_open(&node->a, &adjoint));
    if (node->structure == AD_GENERAL)
        return ad_matrix_multiply(&adjoint, true, -1, seeds, &solution);
    AD_SCOPED_VIEW slopes = {0};
    AD_TRY(ad_view_temporary(
        &(ad_view_spec){AD_SHAPE(ad_rows(seeds), ad_rows(seeds)), .space = seeds->spec.space},
        &slopes));
    AD_TRY(ad_matrix_multiply(&slopes, false, -1, seeds, &solution));
    return ad_add_structured_adjoint(node->structure, &adjoint, &slopes);
}

/* Makes the node stand for the transposed system. A symmetric matrix is its own transpose, and its
 * view stays as it is, since only the lower triangle may be read. */
static void transpose(ad_matrix_node *node)
{
    node->a = ad_matrix_of(&node->a, node->structure != AD_POSITIVE_DEFINITE);
    if (node->structure == AD_LOWER_TRIANGULAR)
        node->structure = AD_UPPER_TRIANGULAR;
    else if (node->structure == AD_UPPER_TRIANGULAR)
        node->structure = AD_LOWER_TRIANGULAR;
}

static ad_status solve(const ad_view *x, const ad_view *a, const ad_view *b,
                       const ad_solve_options *options)
{
    static const ad_matrix_rule rule = {
        .name = "ad_solve", .pull_back = pull_back, .overwrites_seeds = true};
    if (x->spec.tangents || a->spec.tangents || b->spec.tangents)
        return ad_solve_with_tangents(x, a, b, options);
    AD_SCOPED_MATRIX_NODE node = {.rule = &rule, .structure = options->structure};
    AD_TRY(ad_matrix_node_open(&node, x, a, b));
    if (ad_rows(a) != ad_columns(a) || ad_rows(b) != ad_rows(a) || ad_rows(x) != ad_rows(a) ||
        ad_columns(&node.result) != ad_columns(&node.b))
        return ad_fail(AD_ERROR_SHAPE,
                       "ad_solve: a is %s, b is %s and x is %s; a must be square, and the others "
                       "alike, with its number of rows",
                       ad_view_to_text(a).text, ad_view_to_text(b).text, ad_view_to_text(x).text);
    if (options->transpose)
        transpose(&node);
    AD_SCOPED_FACTORS factors = {0};
    AD_SCOPED_VIEW solution = {0};
    AD_TRY(ad_matrix_node_factorise(&node, &factors, NULL));
    AD_TRY(ad_matrix_copy(&node.b, &solution));
    AD_TRY(ad_factors_solve(&factors, false, &solution));
    const ad_view transposed = ad_matrix_of(&solution, true);
    if (ad_needs_adjoint(a))
        AD_TRY(ad_saved_values_new(&transposed, false, &node.saved[1]));
    AD_TRY(ad_matrix_store(&node.result, &solution));
    return ad_matrix_node_record(&node);
}

ad_status ad_solve(ad_view *x, ad_view *a, ad_view *b, const ad_solve_options *options)
{
    AD_HOLD_TRAPS;
    if (!x || !a || !b)
        return ad_tape_keep_error(ad_fail_null("the views"));
    return ad_tape_keep_error(solve(x, a, b, options ? options : &(ad_solve_options){0}));
}
