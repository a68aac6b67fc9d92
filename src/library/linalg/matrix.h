/* Matrix arithmetic on views of rank 2, of any type, strides and space. It calls BLAS, and copies
 * what BLAS cannot take as it is. Nothing here is recorded, so call it with the recording paused,
 * or from a pullback. A view that is returned by value shares its operand's buffer, and must not be
 * dropped. */
#ifndef AD_LIBRARY_LINALG_MATRIX_H
#define AD_LIBRARY_LINALG_MATRIX_H

#include "view/view.h"

/* The number of rows. */
static inline int64_t ad_rows(const ad_view *matrix)
{
    return matrix->spec.extents[0];
}

/* The number of columns. */
static inline int64_t ad_columns(const ad_view *matrix)
{
    return matrix->spec.extents[1];
}

/* Views a matrix as it is, or a vector as one column, and transposes that if asked. */
ad_view ad_matrix_of(const ad_view *view, bool transpose);

/* Views the diagonal of a square matrix as one column. */
ad_view ad_matrix_diagonal(const ad_view *square);

/* Makes an uninitialised temporary of column-major doubles, which BLAS takes without a copy. */
ad_status ad_matrix_temporary(ad_space space, int64_t rows, int64_t width, ad_view *made);

/* Makes such a temporary with the values of `matrix`, in the same space. */
ad_status ad_matrix_copy(const ad_view *matrix, ad_view *copy);

/* Copies `from` to a user's view, after saving those of its old values that a recording still
 * needs. */
ad_status ad_matrix_store(const ad_view *to, const ad_view *from);

/* Factors for the elements below, on and above the diagonal. A factor of 0 gives 0 even for a
 * NaN. */
typedef struct ad_triangle_weights {
    double below, on, above;
} ad_triangle_weights;

/* Sets each element of `to` to its weight times the element of `from`, or just to its weight if
 * `from` is NULL. The two matrices must be the same, or not overlap. */
ad_status ad_matrix_assign(const ad_view *to, ad_triangle_weights weights, const ad_view *from);

/* As ad_matrix_assign, but adds to the elements of `to`. */
ad_status ad_matrix_add(const ad_view *to, ad_triangle_weights weights, const ad_view *from);

/* Computes scale * a b, and assigns or adds it to `to`, which may overlap the operands. */
ad_status ad_matrix_multiply(const ad_view *to, bool add, double scale, const ad_view *a,
                             const ad_view *b);

/* Replaces x by triangle^-1 x, reading only the upper or the lower triangle. x must be a temporary
 * as above, or the transpose of one. */
ad_status ad_triangular_solve(const ad_view *x, const ad_view *triangle, bool upper);

#endif
