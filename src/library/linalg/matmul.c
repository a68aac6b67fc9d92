/* ad_matmul, which computes C = A B. With a prime marking an adjoint, the pullback adds C' B^T to
 * A' and A^T C' to B'. */
#include "base/fpu.h"
#include "library/linalg/node.h"
#include "library/linalg/tangents.h"

/* Adds left * right to the operand's adjoint. One that is still zero is assigned instead, which
 * saves clearing it. */
static ad_status add_product(const ad_view *operand, const ad_view *left, const ad_view *right)
{
    ad_view adjoint;
    bool fresh;
    AD_TRY(ad_adjoint_open_fresh(operand, &adjoint, &fresh));
    return ad_matrix_multiply(&adjoint, !fresh, 1, left, right);
}

/* saved[0] holds B^T, and saved[1] holds A^T. */
static ad_status pull_back(const ad_matrix_node *node, const ad_view *seeds, double seed)
{
    (void)seed;
    ad_view other;
    if (node->a.spec.adjoint) {
        AD_TRY(ad_saved_values_get(node->saved[0], &other));
        AD_TRY(add_product(&node->a, seeds, &other));
    }
    if (node->b.spec.adjoint) {
        AD_TRY(ad_saved_values_get(node->saved[1], &other));
        AD_TRY(add_product(&node->b, &other, seeds));
    }
    return AD_OK;
}

static ad_status save_transpose(const ad_view *matrix, ad_saved_values **saved)
{
    const ad_view transposed = ad_matrix_of(matrix, true);
    return ad_saved_values_new(&transposed, false, saved);
}

static ad_status multiply(const ad_matrix_node *node)
{
    AD_PAUSE_RECORDING;
    return ad_matrix_multiply(&node->result, node->adds, 1, &node->a, &node->b);
}

static ad_status matmul(const ad_view *product, const ad_view *a, const ad_view *b,
                        const ad_matmul_options *options)
{
    static const ad_matrix_rule rule = {
        .name = "ad_matmul", .pull_back = pull_back, .is_product = true};
    if (product->spec.tangents || a->spec.tangents || b->spec.tangents)
        return ad_matmul_with_tangents(product, a, b, options);
    AD_SCOPED_MATRIX_NODE node = {.rule = &rule, .adds = options->add};
    AD_TRY(ad_matrix_node_open(&node, product, a, b));
    const bool transpose_b = options->transpose_b && b->spec.rank == 2;
    node.a = ad_matrix_of(&node.a, options->transpose_a);
    node.b = ad_matrix_of(&node.b, transpose_b);
    if (ad_columns(&node.a) != ad_rows(&node.b) || ad_rows(&node.result) != ad_rows(&node.a) ||
        ad_columns(&node.result) != ad_columns(&node.b))
        return ad_fail(AD_ERROR_SHAPE,
                       "ad_matmul: %s%s times %s%s does not give %s; check the extents",
                       options->transpose_a ? "the transpose of " : "", ad_view_to_text(a).text,
                       transpose_b ? "the transpose of " : "", ad_view_to_text(b).text,
                       ad_view_to_text(product).text);
    if (ad_needs_adjoint(a))
        AD_TRY(save_transpose(&node.b, &node.saved[0]));
    if (ad_needs_adjoint(b))
        AD_TRY(save_transpose(&node.a, &node.saved[1]));
    AD_TRY(multiply(&node));
    return ad_matrix_node_record(&node);
}

ad_status ad_matmul(ad_view *product, ad_view *a, ad_view *b, const ad_matmul_options *options)
{
    AD_HOLD_TRAPS;
    if (!product || !a || !b)
        return ad_tape_keep_error(ad_fail_null("the views"));
    return ad_tape_keep_error(matmul(product, a, b, options ? options : &(ad_matmul_options){0}));
}
