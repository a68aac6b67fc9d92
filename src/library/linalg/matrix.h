/* Views of rank 2 as matrices, of any type and strides. Nothing here is recorded: call it
 * with the recording paused, or from a pullback. Views that are returned borrow. */
#ifndef AD_LIBRARY_LINALG_MATRIX_H
#define AD_LIBRARY_LINALG_MATRIX_H

#include "view/view.h"

static inline int64_t ad_rows(const ad_view *matrix)
{
    return matrix->spec.extents[0];
}

static inline int64_t ad_width(const ad_view *matrix)
{
    return matrix->spec.extents[1];
}

/* A matrix as it is, and a vector as one column. Either is then transposed if asked. */
ad_view ad_matrix_of(const ad_view *view, bool transpose);

/* As one column. */
ad_view ad_matrix_diagonal(const ad_view *square);

/* Column-major doubles, which BLAS takes as they are. */
ad_status ad_matrix_temporary(ad_space space, int64_t rows, int64_t width, ad_view *made);
ad_status ad_matrix_copy(const ad_view *matrix, ad_view *copy);

/* to = from, where `to` may be watched. */
ad_status ad_matrix_store(const ad_view *to, const ad_view *from);

/* Factors for the elements below, on and above the diagonal. 0 clears even a NaN. */
typedef struct ad_triangle_weights {
    double below, on, above;
} ad_triangle_weights;

/* to = weights * from, or to += weights * from, by element. With no `from`, the weights
 * stand alone. The matrices are the same or do not overlap. */
ad_status ad_matrix_assign(const ad_view *to, ad_triangle_weights weights, const ad_view *from);
ad_status ad_matrix_add(const ad_view *to, ad_triangle_weights weights, const ad_view *from);

/* to = scale * a b, or to += scale * a b. They may overlap. */
ad_status ad_matrix_multiply(const ad_view *to, bool add, double scale, const ad_view *a,
                             const ad_view *b);

/* x = triangle^-1 x, where x is a temporary or its transpose. */
ad_status ad_triangular_solve(const ad_view *x, const ad_view *triangle, bool upper);

#endif
