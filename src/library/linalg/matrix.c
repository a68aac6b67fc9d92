/* Maps strided views to the arguments of BLAS. A row-major matrix is passed as the transpose of a
 * column-major one, so that neither layout is copied. */
#include "library/linalg/matrix.h"

#include "base/dense/blas.h"
#include "base/error.h"
#include "base/memory.h"
#include "view/layout.h"
#include "view/state/copy.h"
#include "view/state/saved_values.h"

#include <adtape/branch.h>
#include <adtape/loop.h>
#include <adtape/ops.h>
#include <limits.h>

ad_view ad_matrix_of(const ad_view *view, bool transpose)
{
    const ad_view_spec *spec = &view->spec;
    ad_view matrix = *view;
    matrix.spec.rank = 2;
    matrix.spec.extents[transpose] = spec->extents[0];
    matrix.spec.strides[transpose] = spec->strides[0];
    matrix.spec.extents[!transpose] = spec->rank == 2 ? spec->extents[1] : 1;
    matrix.spec.strides[!transpose] = spec->rank == 2 ? spec->strides[1] : 1;
    ad_spec_update_layout(&matrix.spec);
    return matrix;
}

ad_view ad_matrix_diagonal(const ad_view *square)
{
    ad_view diagonal = *square;
    diagonal.spec.extents[1] = 1;
    diagonal.spec.strides[0] += diagonal.spec.strides[1];
    ad_spec_update_layout(&diagonal.spec);
    return diagonal;
}

ad_status ad_matrix_temporary(ad_space space, int64_t rows, int64_t width, ad_view *made)
{
    return ad_view_temporary(
        &(ad_view_spec){AD_SHAPE(rows, width), .layout = AD_LAYOUT_LEFT, .space = space}, made);
}

ad_status ad_matrix_copy(const ad_view *matrix, ad_view *copy)
{
    AD_TRY(ad_matrix_temporary(matrix->spec.space, ad_rows(matrix), ad_columns(matrix), copy));
    return ad_copy_values(copy, matrix);
}

ad_status ad_matrix_store(const ad_view *to, const ad_view *from)
{
    AD_TRY(ad_view_will_write(to));
    return ad_copy_values(to, from);
}

typedef struct weighting {
    ad_view *to, *from;
    ad_triangle_weights weights;
    bool add;
} weighting;

static void apply_weight(const ad_real *index, void *user)
{
    const weighting *w = user;
    const ad_real upper = ad_select(ad_eq(index[0], index[1]), w->weights.on, w->weights.above);
    ad_real value = ad_select(ad_gt(index[0], index[1]), w->weights.below, upper);
    if (w->from)
        value = ad_select(value, ad_mul(value, ad_load_at(w->from, index, 2)), 0);
    (w->add ? ad_store_add_at : ad_store_at)(w->to, index, 2, value);
}

/* A parallel loop's last index runs fastest, so the matrices are transposed if that makes it go
 * along the destination's memory. */
static ad_status apply_weights(const ad_view *to, bool add, ad_triangle_weights weights,
                               const ad_view *from)
{
    const bool flip =
        ad_columns(to) == 1 || (ad_rows(to) > 1 && to->spec.strides[0] < to->spec.strides[1]);
    ad_view destination = ad_matrix_of(to, flip), source = ad_matrix_of(from ? from : to, flip);
    weighting w = {.to = &destination,
                   .from = from ? &source : NULL,
                   .weights = flip ? (ad_triangle_weights){.below = weights.above,
                                                           .on = weights.on,
                                                           .above = weights.below}
                                   : weights,
                   .add = add};
    return ad_parallel_for(AD_BOX({0, ad_rows(w.to)}, {0, ad_columns(w.to)}), apply_weight, &w,
                           NULL);
}

ad_status ad_matrix_assign(const ad_view *to, ad_triangle_weights weights, const ad_view *from)
{
    return apply_weights(to, false, weights, from);
}

ad_status ad_matrix_add(const ad_view *to, ad_triangle_weights weights, const ad_view *from)
{
    return apply_weights(to, true, weights, from);
}

/* A matrix as BLAS sees it: it, or its transpose, is column-major. */
typedef struct blas_matrix {
    ad_blas_array columns;
    bool transposed;
    int rows, width; /* of the column-major array, before any transposition */
} blas_matrix;

/* Returns false if BLAS cannot take the matrix, which must not be empty. The stride of a dimension
 * with one element is ignored, since it may be anything. */
static bool describe_for_blas(const ad_view *matrix, blas_matrix *as)
{
    const ad_view_spec *spec = &matrix->spec;
    for (int d = 0; d < 2 && spec->type == AD_FLOAT64; d++) {
        const int64_t rows = spec->extents[d], width = spec->extents[!d];
        const int64_t leading = width > 1 ? spec->strides[!d] : rows;
        if ((rows == 1 || spec->strides[d] == 1) && leading >= rows && leading <= INT_MAX) {
            *as = (blas_matrix){.columns = {(double *)ad_view_address(matrix), (int)leading},
                                .transposed = d,
                                .rows = (int)rows,
                                .width = (int)width};
            return true;
        }
    }
    return false;
}

/* Describes the matrix or, if BLAS cannot take it, a copy, which the caller drops. */
static ad_status describe_or_copy(const ad_view *matrix, ad_view *copy, blas_matrix *as)
{
    if (describe_for_blas(matrix, as))
        return AD_OK;
    AD_TRY(ad_matrix_copy(matrix, copy));
    describe_for_blas(copy, as);
    return AD_OK;
}

/* Describes a single row or column to gemv, which takes the distance between its elements in place
 * of a leading dimension. */
static ad_blas_array as_vector(blas_matrix vector)
{
    return (ad_blas_array){vector.columns.data, vector.width > 1 ? vector.columns.leading : 1};
}

static blas_matrix flipped(blas_matrix matrix)
{
    matrix.transposed = !matrix.transposed;
    return matrix;
}

/* Computes to = alpha a b + beta to, with gemv if the result is a single row or column. */
static ad_status call_product(const ad_blas *blas, blas_matrix to, double beta, double alpha,
                              blas_matrix a, blas_matrix b)
{
    /* BLAS cannot transpose its result, so a transposed one is computed as b^T a^T. */
    const bool swap = to.transposed;
    const blas_matrix left = swap ? flipped(b) : a, right = swap ? flipped(a) : b;
    if (to.width == 1)
        return blas->gemv(left.transposed, left.rows, left.width, alpha, left.columns,
                          as_vector(right), beta, as_vector(to));
    if (to.rows == 1)
        return blas->gemv(!right.transposed, right.rows, right.width, alpha, right.columns,
                          as_vector(left), beta, as_vector(to));
    return blas->gemm(left.transposed, right.transposed, to.rows, to.width,
                      left.transposed ? left.rows : left.width, alpha, left.columns, right.columns,
                      beta, to.columns);
}

ad_status ad_matrix_multiply(const ad_view *to, bool add, double scale, const ad_view *a,
                             const ad_view *b)
{
    if (ad_view_size(to) == 0 || (add && ad_columns(a) == 0))
        return AD_OK;
    if (ad_columns(a) == 0)
        return ad_matrix_assign(to, (ad_triangle_weights){0}, NULL);
    const ad_blas *blas = ad_blas_of(to->spec.space);
    AD_SCOPED_VIEW a_copy = {0};
    AD_SCOPED_VIEW b_copy = {0};
    AD_SCOPED_VIEW product = {0};
    blas_matrix left = {0}, right = {0}, destination = {0};
    AD_TRY(describe_or_copy(a, &a_copy, &left));
    AD_TRY(describe_or_copy(b, &b_copy, &right));
    if (describe_for_blas(to, &destination) && !ad_views_overlap(to, a) &&
        !ad_views_overlap(to, b)) {
        AD_TRY(ad_view_will_write(to));
        return call_product(blas, destination, add, scale, left, right);
    }
    AD_TRY(ad_matrix_temporary(to->spec.space, ad_rows(to), ad_columns(to), &product));
    describe_for_blas(&product, &destination);
    AD_TRY(call_product(blas, destination, 0, scale, left, right));
    return add ? ad_matrix_add(to, (ad_triangle_weights){.below = 1, .on = 1, .above = 1}, &product)
               : ad_matrix_store(to, &product);
}

ad_status ad_triangular_solve(const ad_view *x, const ad_view *triangle, bool upper)
{
    if (ad_view_size(x) == 0)
        return AD_OK;
    AD_SCOPED_VIEW copy = {0};
    blas_matrix a = {0}, b = {0};
    AD_TRY(describe_or_copy(triangle, &copy, &a));
    describe_for_blas(x, &b);
    return ad_blas_of(x->spec.space)
        ->trsm(b.transposed, upper != a.transposed, a.transposed != b.transposed, b.rows, b.width,
               a.columns, b.columns);
}
