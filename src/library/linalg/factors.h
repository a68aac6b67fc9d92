/* A square matrix in a form that solves systems. As in matrix.h, nothing here is recorded. */
#ifndef AD_LIBRARY_LINALG_FACTORS_H
#define AD_LIBRARY_LINALG_FACTORS_H

#include "library/linalg/matrix.h"

#include <adtape/linalg.h>

typedef struct ad_factors {
    ad_structure structure;
    /* L and U together; or the Cholesky factor, with zeros above it; or the triangular
     * matrix itself, not copied. */
    ad_view matrix;
    ad_view pivots; /* of L and U */
    /* A column of powers of two by which the rows were multiplied before L and U were found, or
     * all zeros. */
    ad_view row_scales;
} ad_factors;

static inline bool ad_is_triangular(ad_structure structure)
{
    return structure == AD_LOWER_TRIANGULAR || structure == AD_UPPER_TRIANGULAR;
}

/* Of the determinant. */
typedef struct ad_log_determinant {
    double logarithm;
    int sign;
} ad_log_determinant;

/* AD_ERROR_NUMERIC, in the name of `caller`, if the matrix is not finite, or singular to
 * working precision. Drop the factors even then. `determinant` may be NULL. */
ad_status ad_factorise(const char *caller, const ad_view *a, ad_structure structure,
                       ad_factors *factors, ad_log_determinant *determinant);

void ad_factors_drop(ad_factors *factors);

#define AD_SCOPED_FACTORS __attribute__((cleanup(ad_factors_drop))) ad_factors

/* x = A^-1 x or x = A^-T x, for a temporary x. */
ad_status ad_factors_solve(const ad_factors *factors, bool transpose, const ad_view *x);

/* Takes slopes for all elements of the matrix that a view stands for, and adds them to the
 * adjoints of those that are read. */
ad_status ad_add_structured_adjoint(ad_structure structure, const ad_view *adjoint,
                                    const ad_view *slopes);

#endif
