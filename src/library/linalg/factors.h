/* Factorises a square matrix, checks that it is not singular, and solves with the factors. As in
 * matrix.h, nothing here is recorded. */
#ifndef AD_LIBRARY_LINALG_FACTORS_H
#define AD_LIBRARY_LINALG_FACTORS_H

#include "library/linalg/matrix.h"

#include <adtape/linalg.h>

/* A square matrix in a form that solves systems. All-zero bytes hold nothing. */
typedef struct ad_factors {
    ad_structure structure;
    /* For a general matrix, L and U packed as LAPACK does. For a positive definite one, the
     * Cholesky factor with zeros above it. For a triangular one, the matrix itself, not copied. */
    ad_view matrix;
    ad_view pivots; /* LAPACK's row exchanges, for a general matrix */
    /* A column of powers of two by which the rows of a general matrix were multiplied before it
     * was factorised. It has no buffer if they were not. */
    ad_view row_scales;
} ad_factors;

/* Whether the structure is lower or upper triangular. */
static inline bool ad_is_triangular(ad_structure structure)
{
    return structure == AD_LOWER_TRIANGULAR || structure == AD_UPPER_TRIANGULAR;
}

/* A determinant as sign * exp(logarithm), a form that does not overflow. */
typedef struct ad_log_determinant {
    double logarithm;
    int sign;
} ad_log_determinant;

/* Factorises `a`, and finds its determinant unless that is NULL. Gives AD_ERROR_NUMERIC, in the
 * name of `caller`, if the matrix is not finite or is singular to working precision. The factors
 * must be dropped even then. */
ad_status ad_factorise(const char *caller, const ad_view *a, ad_structure structure,
                       ad_factors *factors, ad_log_determinant *determinant);

/* Releases the views of the factors. */
void ad_factors_drop(ad_factors *factors);

#define AD_SCOPED_FACTORS __attribute__((cleanup(ad_factors_drop))) ad_factors

/* Replaces x by A^-1 x, or by A^-T x. It must come from ad_matrix_temporary or ad_matrix_copy. */
ad_status ad_factors_solve(const ad_factors *factors, bool transpose, const ad_view *x);

/* `slopes` holds the derivatives with respect to every element of a full matrix. Adds them to the
 * adjoint of a view that stands for that matrix with this structure. Elements that are not read get
 * nothing, and those below the diagonal of a symmetric matrix also get their mirror image's. */
ad_status ad_add_structured_adjoint(ad_structure structure, const ad_view *adjoint,
                                    const ad_view *slopes);

#endif
