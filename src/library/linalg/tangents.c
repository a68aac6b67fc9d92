/* The forward-mode rules of tangents.h. In the formulas here, dA is the tangent of A in one
 * direction. */
#include "library/linalg/tangents.h"

#include "library/array/operands.h"
#include "library/linalg/node.h"
#include "tape/tangent/table.h"
#include "view/layout.h"

#include <adtape/array.h>
#include <adtape/branch.h>
#include <adtape/ops.h>

/* A pointer to one plane of a view, or to a view as a matrix that is transposed if asked. Both
 * point to temporaries that last as long as the enclosing block. */
#define PLANE(view, plane) ((ad_view[]){ad_view_plane_part(view, plane)})
#define TRANSPOSED(view, transpose) ((ad_view[]){ad_matrix_of(view, transpose)})

/* Checks an operand against the result. *apart is the operand, or a copy if the two overlap, since
 * the result's planes are written one at a time. */
static ad_status take_operand(const char *caller, const ad_view *result, const ad_view *operand,
                              ad_view *apart)
{
    AD_TRY(ad_tangents_begin());
    AD_TRY(ad_check_tangent_counts(caller, result, operand));
    AD_TRY(ad_check_floating_destination(caller, result));
    return ad_view_unaliased(operand, result, apart);
}

/* Makes a zeroed matrix with the rows of `a`, which has an adjoint if `a` or `b` needs one. */
static ad_status scratch(const ad_view *a, const ad_view *b, int64_t width, ad_view *made)
{
    return ad_view_scratch(&(ad_view_spec){AD_SHAPE(ad_rows(a), width), .layout = AD_LAYOUT_LEFT,
                                           .space = a->spec.space,
                                           .adjoint = ad_needs_adjoint(a) || ad_needs_adjoint(b)},
                           made);
}

/* As ad_matrix_assign for square matrices, but recorded. */
typedef struct masking {
    ad_view *to, *from;
    ad_triangle_weights weights;
    bool mirrors; /* elements above the diagonal are read from their mirror images below it */
} masking;

static void mask_element(const ad_real *index, void *user)
{
    const masking *m = user;
    const ad_real i = index[0], j = index[1];
    const ad_real weight = ad_select(ad_gt(i, j), m->weights.below,
                                     ad_select(ad_eq(i, j), m->weights.on, m->weights.above));
    ad_real x = m->from ? ad_load(m->from, i, j) : ad_const(1);
    if (m->mirrors)
        x = ad_select(ad_ge(i, j), x, ad_load(m->from, j, i));
    ad_store(m->to, i, j, ad_select(ad_eq(weight, 0), 0, ad_mul(weight, x)));
}

static ad_status mask(masking m)
{
    return ad_parallel_for(AD_BOX({0, ad_rows(m.to)}, {0, ad_rows(m.to)}), mask_element, &m, NULL);
}

/* Sets `to` to `scale` times the full matrix that `from` stands for with this structure. */
static ad_status expand_structure(ad_view *to, double scale, ad_view *from, ad_structure structure)
{
    const ad_triangle_weights weights = {.below = structure == AD_UPPER_TRIANGULAR ? 0 : scale,
                                         .on = scale,
                                         .above = structure == AD_LOWER_TRIANGULAR ? 0 : scale};
    return mask((masking){
        .to = to, .from = from, .weights = weights, .mirrors = structure == AD_POSITIVE_DEFINITE});
}

/* dC = dA B + A dB. */
ad_status ad_matmul_with_tangents(const ad_view *product, const ad_view *a, const ad_view *b,
                                  const ad_matmul_options *options)
{
    AD_SCOPED_VIEW left = {0};
    AD_SCOPED_VIEW right = {0};
    AD_TRY(take_operand("ad_matmul", product, a, &left));
    AD_TRY(take_operand("ad_matmul", product, b, &right));
    AD_TRY(ad_matmul(PLANE(product, 0), PLANE(&left, 0), PLANE(&right, 0), options));
    for (int d = 1; d <= product->spec.tangents; d++) {
        ad_matmul_options how = *options;
        if (a->spec.tangents)
            AD_TRY(ad_matmul(PLANE(product, d), PLANE(&left, d), PLANE(&right, 0), &how));
        how.add |= a->spec.tangents > 0;
        if (b->spec.tangents)
            AD_TRY(ad_matmul(PLANE(product, d), PLANE(&left, 0), PLANE(&right, d), &how));
        else if (!how.add)
            AD_TRY(ad_view_fill(PLANE(product, d), 0));
    }
    return AD_OK;
}

/* The columns of direction d, in a matrix that has `width` of them for each direction from 1 on. */
static ad_view block_of(const ad_view *blocks, int d, int64_t width)
{
    ad_view block = *blocks;
    block.offset += ad_view_size(blocks) ? (d - 1) * width * blocks->spec.strides[1] : 0;
    block.spec.extents[1] = width;
    ad_spec_update_layout(&block.spec);
    return block;
}

/* dX = A^-1 (dB - dA X), with all directions side by side in one solve. */
ad_status ad_solve_with_tangents(const ad_view *x, const ad_view *a, const ad_view *b,
                                 const ad_solve_options *options)
{
    AD_SCOPED_VIEW matrix = {0};
    AD_SCOPED_VIEW right_sides = {0};
    AD_TRY(take_operand("ad_solve", x, a, &matrix));
    AD_TRY(take_operand("ad_solve", x, b, &right_sides));
    AD_TRY(ad_solve(PLANE(x, 0), PLANE(&matrix, 0), PLANE(&right_sides, 0), options));
    ad_view *solution = TRANSPOSED(PLANE(x, 0), false);
    const int64_t width = ad_columns(solution);
    AD_SCOPED_VIEW blocks = {0};
    AD_SCOPED_VIEW a_tangent = {0};
    AD_TRY(scratch(a, b, width * x->spec.tangents, &blocks));
    if (a->spec.tangents)
        AD_TRY(scratch(a, b, ad_rows(a), &a_tangent));
    for (int d = 1; d <= x->spec.tangents; d++) {
        ad_view block = block_of(&blocks, d, width);
        if (b->spec.tangents)
            AD_TRY(ad_deep_copy(&block, TRANSPOSED(PLANE(&right_sides, d), false)));
        if (!a->spec.tangents)
            continue;
        AD_TRY(expand_structure(&a_tangent, -1, PLANE(&matrix, d), options->structure));
        AD_TRY(ad_matmul(&block, &a_tangent, solution,
                         &(ad_matmul_options){.transpose_a = options->transpose, .add = true}));
    }
    AD_TRY(ad_solve(&blocks, PLANE(&matrix, 0), &blocks, options));
    for (int d = 1; d <= x->spec.tangents; d++) {
        ad_view block = block_of(&blocks, d, width);
        AD_TRY(ad_deep_copy(TRANSPOSED(PLANE(x, d), false), &block));
    }
    return AD_OK;
}

/* dL = L P, with P the lower triangle of L^-1 dA L^-T, its diagonal halved. */
ad_status ad_cholesky_with_tangents(const ad_view *factor, const ad_view *a,
                                    const ad_cholesky_options *options)
{
    static const ad_solve_options forward = {.structure = AD_LOWER_TRIANGULAR};
    AD_SCOPED_VIEW matrix = {0};
    AD_SCOPED_VIEW work = {0};
    AD_TRY(take_operand("ad_cholesky", factor, a, &matrix));
    AD_TRY(ad_cholesky(PLANE(factor, 0), PLANE(&matrix, 0), options));
    AD_TRY(scratch(a, a, ad_rows(a), &work));
    ad_view *lower = TRANSPOSED(PLANE(factor, 0), options->upper);
    for (int d = 1; d <= factor->spec.tangents; d++) {
        if (a->spec.tangents) {
            AD_TRY(expand_structure(&work, 1, TRANSPOSED(PLANE(&matrix, d), options->upper),
                                    AD_POSITIVE_DEFINITE));
            AD_TRY(ad_solve(&work, lower, &work, &forward));
            AD_TRY(ad_solve(&work, lower, TRANSPOSED(&work, true), &forward));
            AD_TRY(mask((masking){.to = &work, .from = &work, .weights = {.below = 1, .on = 0.5}}));
        }
        AD_TRY(ad_matmul(TRANSPOSED(PLANE(factor, d), options->upper), lower, &work, NULL));
    }
    return AD_OK;
}

/* dy is the dot product of A^-T and dA. */
ad_status ad_logdet_with_tangents(ad_real *result, int *sign, const ad_view *a,
                                  const ad_logdet_options *options)
{
    if (!ad_recording_is_open())
        return ad_tangents_refuse_unrecorded();
    AD_TRY(ad_logdet(PLANE(a, 0), options, result, sign));
    AD_SCOPED_VIEW inverse = {0};
    AD_SCOPED_VIEW a_tangent = {0};
    AD_TRY(scratch(a, a, ad_rows(a), &inverse));
    AD_TRY(scratch(a, a, ad_rows(a), &a_tangent));
    AD_TRY(mask((masking){.to = &inverse, .weights = {.on = 1}}));
    AD_TRY(ad_solve(&inverse, PLANE(a, 0), &inverse,
                    &(ad_solve_options){.structure = options->structure, .transpose = true}));
    ad_real tangents[AD_MAX_TANGENTS];
    for (int d = 1; d <= a->spec.tangents; d++) {
        AD_TRY(expand_structure(&a_tangent, 1, PLANE(a, d), options->structure));
        AD_TRY(ad_view_dot(&inverse, &a_tangent, &tangents[d - 1]));
    }
    *result = ad_tangents_attach(*result, tangents, (size_t)a->spec.tangents);
    return ad_record_check();
}
