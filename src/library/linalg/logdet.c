/* ad_logdet, which finds y = log |det A| from the diagonal of A's factors. With a prime marking an
 * adjoint, the pullback adds y' A^-T to A'. */
#include "base/fpu.h"
#include "library/linalg/node.h"
#include "library/linalg/tangents.h"
#include "tape/singular.h"

#include <adtape/loop.h>
#include <adtape/ops.h>
#include <math.h>

typedef struct diagonals {
    ad_view values, adjoint;
    double seed;
} diagonals;

static void add_reciprocal(const ad_real *index, void *user)
{
    diagonals *d = user;
    ad_store_add(&d->adjoint, index[0], 0, ad_div(d->seed, ad_load(&d->values, index[0], 0)));
}

static ad_status pull_back(const ad_matrix_node *node, const ad_view *seeds, double seed)
{
    (void)seeds;
    ad_factors factors;
    ad_view adjoint;
    AD_TRY(ad_matrix_node_factors(node, &factors));
    AD_TRY(ad_adjoint_open(&node->a, &adjoint));
    const int64_t n = ad_rows(&adjoint);
    /* The inverse transpose of a triangular matrix lies in the opposite triangle, so only its
     * diagonal concerns elements that were read. */
    if (ad_is_triangular(node->structure)) {
        diagonals d = {.values = ad_matrix_diagonal(&factors.matrix),
                       .adjoint = ad_matrix_diagonal(&adjoint),
                       .seed = seed};
        return ad_parallel_for(AD_BOX({0, n}), add_reciprocal, &d, NULL);
    }
    AD_SCOPED_VIEW slopes = {0};
    AD_TRY(ad_matrix_temporary(adjoint.spec.space, n, n, &slopes));
    AD_TRY(ad_matrix_assign(&slopes, (ad_triangle_weights){.on = seed}, NULL));
    AD_TRY(ad_factors_solve(&factors, true, &slopes));
    return ad_add_structured_adjoint(node->structure, &adjoint, &slopes);
}

static ad_status logdet(ad_real *result, int *sign, const ad_view *a,
                        const ad_logdet_options *options)
{
    static const ad_matrix_rule rule = {.name = "ad_logdet", .pull_back = pull_back};
    if (a->spec.tangents)
        return ad_logdet_with_tangents(result, sign, a, options);
    AD_SCOPED_MATRIX_NODE node = {.rule = &rule, .structure = options->structure};
    AD_SCOPED_FACTORS factors = {0};
    ad_log_determinant determinant;
    AD_TRY(ad_matrix_node_open(&node, NULL, a, NULL));
    AD_TRY(ad_matrix_node_factorise(&node, &factors, &determinant));
    if (sign)
        *sign = determinant.sign;
    else if (determinant.sign < 0)
        return ad_fail(AD_ERROR_NUMERIC, "ad_logdet: the determinant is negative; ask for its sign "
                                         "to get the logarithm of its magnitude");
    ad_track_scalar_results();
    *result = ad_result_without_node(determinant.logarithm, a->spec.adjoint);
    if (!ad_needs_adjoint(a))
        return AD_OK;
    /* The flag is read first, since recording empties the node. */
    const bool steep = node.steep_a;
    AD_TRY(ad_matrix_node_record(&node));
    *result = ad_record_leaf(AD_CODE_OUTPUT, determinant.logarithm);
    if (steep)
        ad_singular_note_output(*result);
    return ad_record_check();
}

ad_status ad_logdet(ad_view *a, const ad_logdet_options *options, ad_real *result, int *sign)
{
    AD_HOLD_TRAPS;
    const ad_status status =
        result && a ? logdet(result, sign, a, options ? options : &(ad_logdet_options){0})
                    : ad_fail_null(result ? "the view" : "result");
    if (status != AD_OK && result)
        *result = ad_record_failure(status, NAN);
    if (status != AD_OK && sign)
        *sign = 0;
    return ad_tape_keep_error(status);
}
