/* Recognises values of a parallel loop's body that are affine in the item's index. An access at
 * such an index needs no index arithmetic at run time, only a base and strides, and its range and
 * races can be decided in advance.
 *
 *     2 * (i + 1) - j      is the function   2 + 2 i - j
 *
 * A comparison of affine values along one dimension becomes a test of the index against a bound,
 * which is constant over whole boxes of items:
 *
 *     2 * i + 1 < 10       becomes           not (i >= 5)
 */
#include "ir/integers.h"
#include "kernel/analyse/analysis.h"

#include <math.h>

ad_ref ad_analysis_not_negative(ad_analysis *a, const ad_affine *affine)
{
    const int d = ad_affine_dimension(affine);
    if (d == AD_NO_DIMENSION)
        return affine->constant >= 0 ? a->one : 0;
    const ad_range solution = ad_affine_where_not_negative(affine);
    const bool rises = solution.end == INT64_MAX;
    const ad_ref from = ad_analysis_input(
        a, (ad_body_port){.kind = AD_PORT_INDEX_AT_LEAST,
                          .which = (uint32_t)d,
                          .value = (double)(rises ? solution.begin : solution.end)});
    return rises ? AD_EMIT_OP(a, NE, from) : AD_EMIT_OP(a, EQ, from);
}

ad_body_value ad_affine_value(const ad_analysis *a, ad_affine affine)
{
    const ad_range range = ad_affine_range(&affine, &a->nest.box);
    return (ad_body_value){.is_whole = true,
                           .is_affine = true,
                           .least = (double)range.begin,
                           .most = (double)(range.end - 1),
                           .affine = affine};
}

bool ad_affine_has_counter(const ad_analysis *a, const ad_affine *affine)
{
    for (int d = a->body->rank; d < AD_MAX_RANK; d++)
        if (affine->coefficients[d])
            return true;
    return false;
}

/* Returns a bound on the function's size, and on that of each partial sum, over the items and the
 * turns. */
static double magnitude(const ad_analysis *a, const ad_affine *affine)
{
    double sum = fabs((double)affine->constant);
    for (int d = 0; d < AD_MAX_RANK; d++) {
        const ad_range range = a->nest.box.along[d];
        sum += fabs((double)affine->coefficients[d]) *
               (double)(AD_MAX(llabs(range.begin), llabs(range.end)) + 1);
    }
    return sum;
}

/* Returns scale * x + y. It counts as affine only if it stays below 2^53, where the body's
 * arithmetic in doubles is exact. */
static ad_body_value combine(const ad_analysis *a, int64_t scale, const ad_body_value *x,
                             const ad_body_value *y)
{
    if (!x->is_affine || !y->is_affine ||
        fabs((double)scale) * magnitude(a, &x->affine) + magnitude(a, &y->affine) >=
            AD_EXACT_INTEGER_LIMIT)
        return (ad_body_value){0};
    ad_affine sum = {.constant = scale * x->affine.constant + y->affine.constant};
    for (int d = 0; d < AD_MAX_RANK; d++)
        sum.coefficients[d] = scale * x->affine.coefficients[d] + y->affine.coefficients[d];
    return ad_affine_value(a, sum);
}

ad_body_value ad_affine_result(const ad_analysis *a, ad_op op, const ad_body_value *x)
{
    const ad_body_value zero = {.is_affine = true};
    if (op == AD_OP_ADD || op == AD_OP_SUB)
        return combine(a, op == AD_OP_ADD ? 1 : -1, &x[1], &x[0]);
    if (op == AD_OP_NEG)
        return combine(a, -1, &x[0], &zero);
    for (int k = 0; k < 2 && (op == AD_OP_MUL || op == AD_OP_FMA); k++)
        if (x[k].is_affine && ad_affine_dimension(&x[k].affine) == AD_NO_DIMENSION)
            return combine(a, x[k].affine.constant, &x[1 - k], op == AD_OP_FMA ? &x[2] : &zero);
    return (ad_body_value){0};
}

/* Each comparison is made from x - y >= 0 and y - x >= 0, by conjunction and negation. */
bool ad_compare_indices(ad_analysis *a, ad_op op, const ad_body_value *x, ad_ref *result)
{
    const bool compares = ad_op_has(op, AD_COMPARISON);
    const ad_body_value above = compares ? combine(a, -1, &x[1], &x[0]) : (ad_body_value){0};
    if (!above.is_affine || ad_affine_dimension(&above.affine) == AD_MANY_DIMENSIONS ||
        ad_affine_has_counter(a, &above.affine))
        return false;
    const ad_body_value below = combine(a, -1, &x[0], &x[1]);
    ad_ref holds = a->one;
    if (op != AD_OP_LE && op != AD_OP_GT)
        holds = ad_analysis_not_negative(a, &above.affine);
    if (op != AD_OP_GE && op != AD_OP_LT)
        holds = AD_EMIT_OP(a, AND, holds, ad_analysis_not_negative(a, &below.affine));
    const bool negated = op == AD_OP_LT || op == AD_OP_GT || op == AD_OP_NE;
    *result = negated ? AD_EMIT_OP(a, NOT, holds) : holds;
    return true;
}
