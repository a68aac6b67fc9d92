/* Factorises matrices: see factors.h. LAPACK and cuSOLVER report only a pivot that is exactly zero
 * or not positive. A singular matrix usually gives one of the size of a rounding error instead, and
 * then a finite but meaningless solution. So the factors are checked here, by tests that do not
 * depend on the units of the rows and columns. */
#include "library/linalg/factors.h"

#include "base/dense/blas.h"
#include "base/error.h"
#include "base/memory.h"
#include "library/linalg/conditioning.h"
#include "view/state/copy.h"
#include "view/state/track.h"

#include <adtape/branch.h>
#include <adtape/loop.h>
#include <adtape/ops.h>
#include <inttypes.h>
#include <math.h>

static ad_blas_array columns_of(const ad_view *temporary)
{
    return (ad_blas_array){(double *)ad_view_address(temporary), (int)ad_rows(temporary)};
}

static int *pivots_of(const ad_factors *factors)
{
    return (int *)ad_view_address(&factors->pivots);
}

static const char *defect_name(ad_structure structure)
{
    return structure == AD_POSITIVE_DEFINITE ? "not positive definite" : "singular";
}

static ad_status refuse_pivot(const char *caller, ad_structure structure, int64_t pivot,
                              const char *is)
{
    return ad_fail(AD_ERROR_NUMERIC,
                   "%s: the matrix is %s: pivot %" PRId64 " is %s; check its elements, or add a "
                   "multiple of the identity",
                   caller, defect_name(structure), pivot, is);
}

static void count_nonfinite(const ad_real *index, ad_real *terms, void *matrix)
{
    terms[0] = ad_not(ad_lt(ad_fabs(ad_load_at(matrix, index, 2)), INFINITY));
}

/* The matrix is checked beforehand because cuSOLVER's search for a pivot can lose a NaN, which the
 * factors would then not show. */
static ad_status check_finite(const char *caller, const ad_view *matrix)
{
    const int64_t n = ad_rows(matrix);
    ad_view along_memory = ad_matrix_of(matrix, true);
    ad_real count;
    AD_TRY(ad_parallel_reduce(AD_BOX({0, n}, {0, n}), count_nonfinite, &along_memory,
                              AD_REDUCTIONS(AD_SUM), NULL, &count));
    if (ad_peek(count) > 0)
        return ad_fail(AD_ERROR_NUMERIC,
                       "%s: %.0f elements of the matrix are not finite; check how it was computed",
                       caller, ad_peek(count));
    return AD_OK;
}

static void scale_element(const ad_real *index, void *user)
{
    ad_view *views = user;
    const ad_real scale = ad_load(&views[1], index[1], 0);
    ad_store_at(&views[0], index, 2, ad_mul(scale, ad_load_at(&views[0], index, 2)));
}

/* Multiplies each row of a temporary by the factors' scale for it. The loop runs over the
 * transpose, so that its last index goes along memory. */
static ad_status scale_rows(const ad_factors *factors, const ad_view *temporary)
{
    if (!factors->row_scales.buffer)
        return AD_OK;
    AD_PAUSE_RECORDING;
    ad_view views[] = {ad_matrix_of(temporary, true), factors->row_scales};
    return ad_parallel_for(AD_BOX({0, ad_columns(temporary)}, {0, ad_rows(temporary)}),
                           scale_element, views, NULL);
}

/* Replaces the copy of the matrix in `factors` by its LU or Cholesky factors. */
static ad_status decompose(const char *caller, ad_factors *factors)
{
    const ad_view *matrix = &factors->matrix;
    const ad_space space = matrix->spec.space;
    const int n = (int)ad_rows(matrix);
    if (factors->structure == AD_GENERAL) {
        AD_TRY(check_finite(caller, matrix));
        AD_TRY(ad_find_row_scales(matrix, &factors->row_scales));
        AD_TRY(scale_rows(factors, matrix));
        AD_TRY(ad_view_temporary(&(ad_view_spec){AD_SHAPE(n), .space = space, .type = AD_INT32},
                                 &factors->pivots));
        return ad_blas_of(space)->getrf(n, columns_of(matrix), pivots_of(factors));
    }
    int failed = 0;
    AD_TRY(ad_blas_of(space)->potrf(n, columns_of(matrix), &failed));
    if (failed)
        return refuse_pivot(caller, factors->structure, failed - 1, "not positive");
    return ad_matrix_assign(matrix, (ad_triangle_weights){.below = 1, .on = 1}, matrix);
}

static ad_status copy_to_host(const ad_view *column, ad_view *copy)
{
    AD_TRY(ad_matrix_temporary(AD_HOST, ad_rows(column), 1, copy));
    return ad_copy_values(copy, column);
}

/* Refuses a diagonal element that is zero or not finite, and multiplies *product by all of them. */
static ad_status read_diagonal(const char *caller, const ad_factors *factors,
                               ad_log_determinant *product)
{
    const ad_view diagonal = ad_matrix_diagonal(&factors->matrix);
    AD_SCOPED_VIEW copy = {0};
    AD_TRY(copy_to_host(&diagonal, &copy));
    const double *pivots = columns_of(&copy).data;
    for (int64_t i = 0; i < ad_rows(&copy); i++) {
        if (pivots[i] == 0 || !isfinite(pivots[i]))
            return refuse_pivot(caller, factors->structure, i,
                                pivots[i] == 0 ? "zero" : "not finite");
        product->logarithm += log(fabs(pivots[i]));
        product->sign *= pivots[i] < 0 ? -1 : 1;
    }
    return AD_OK;
}

/* The factors, as find_lost_pivot reads them. */
typedef struct elimination {
    ad_view lower, upper; /* `upper` is transposed, so that pivot i comes from row i of both */
    ad_view diagonal;
    double is_cholesky; /* 1 if a pivot is the square of its diagonal element, else 0 */
    double limit;       /* from ad_lost_pivot_share */
} elimination;

/* Pivot i is what is left of an element after the products L(i, k) U(k, i), for k < i, have been
 * subtracted. If one of those is far larger, the pivot is no more than its rounding error. For the
 * index (k, i), the term is then i, and otherwise infinity. */
static void find_lost_pivot(const ad_real *index, ad_real *terms, void *user)
{
    elimination *e = user;
    const ad_real root = ad_load(&e->diagonal, index[1], 0);
    const ad_real pivot = ad_mul(root, ad_select(e->is_cholesky, root, 1));
    const ad_real taken =
        ad_mul(ad_load(&e->lower, index[1], index[0]), ad_load(&e->upper, index[1], index[0]));
    const ad_real lost = ad_lt(ad_fabs(pivot), ad_mul(e->limit, ad_fabs(taken)));
    terms[0] = ad_select(ad_and(ad_lt(index[0], index[1]), lost), index[1], INFINITY);
}

/* Refuses the first pivot that is lost to cancellation, if there is one. */
static ad_status check_cancellation(const char *caller, const ad_factors *factors)
{
    const ad_view *matrix = &factors->matrix;
    const int64_t n = ad_rows(matrix);
    const bool general = factors->structure == AD_GENERAL;
    elimination e = {.lower = *matrix,
                     .upper = ad_matrix_of(matrix, general),
                     .diagonal = ad_matrix_diagonal(matrix),
                     .is_cholesky = !general,
                     .limit = ad_lost_pivot_share((size_t)n)};
    ad_real first;
    AD_TRY(ad_parallel_reduce(AD_BOX({0, n}, {0, n}), find_lost_pivot, &e,
                              AD_REDUCTIONS(AD_MINIMUM), NULL, &first));
    if (isfinite(ad_peek(first)))
        return refuse_pivot(caller, factors->structure, (int64_t)ad_peek(first),
                            "within rounding error of zero");
    return AD_OK;
}

/* Most matrices pass on the cheap estimate alone. The others get two closer tests. */
static ad_status check_condition(const char *caller, const ad_view *a, const ad_factors *factors)
{
    ad_condition condition;
    AD_TRY(ad_factors_condition(factors, &condition));
    if (condition == AD_WELL_CONDITIONED)
        return AD_OK;
    AD_TRY(check_cancellation(caller, factors));
    bool is_regular = condition != AD_SINGULAR;
    if (!is_regular)
        AD_TRY(ad_factors_are_accurate(factors, a, &is_regular));
    if (!is_regular)
        return ad_fail(AD_ERROR_NUMERIC,
                       "%s: the matrix is %s to working precision, in any units of its rows and "
                       "columns; remove the rows that depend on others, or add a multiple of the "
                       "identity",
                       caller, defect_name(factors->structure));
    return AD_OK;
}

/* The factors are those of the scaled matrix, so their determinant is divided by the scales. */
static ad_status remove_row_scales(const ad_factors *factors, double *logarithm)
{
    if (!factors->row_scales.buffer)
        return AD_OK;
    AD_SCOPED_VIEW copy = {0};
    AD_TRY(copy_to_host(&factors->row_scales, &copy));
    int64_t exponent = 0;
    for (int64_t i = 0; i < ad_rows(&copy); i++)
        exponent += ilogb(columns_of(&copy).data[i]);
    *logarithm -= (double)exponent * log(2);
    return AD_OK;
}

/* Each exchange of two rows changes the determinant's sign. */
static ad_status count_exchanges(const ad_factors *factors, int *sign)
{
    AD_SCOPED_VIEW copy = {0};
    AD_TRY(ad_view_temporary_like(&factors->pivots, AD_HOST, &copy));
    AD_TRY(ad_copy_values(&copy, &factors->pivots));
    const int *rows = (const int *)ad_view_address(&copy);
    for (int64_t i = 0; i < ad_view_size(&copy); i++)
        *sign *= rows[i] == i + 1 ? 1 : -1;
    return AD_OK;
}

ad_status ad_factorise(const char *caller, const ad_view *a, ad_structure structure,
                       ad_factors *factors, ad_log_determinant *determinant)
{
    ad_log_determinant unused, *product = determinant ? determinant : &unused;
    *product = (ad_log_determinant){.logarithm = 0, .sign = 1};
    *factors = (ad_factors){.structure = structure};
    /* Scaling its rows and columns brings a triangular matrix as close to its diagonal as one
     * likes. So only the diagonal can make it singular, and no estimate is needed. */
    if (ad_is_triangular(structure) || ad_rows(a) == 0) {
        factors->matrix = ad_view_hold(a);
        return read_diagonal(caller, factors, product);
    }
    AD_TRY(ad_matrix_copy(a, &factors->matrix));
    AD_TRY(decompose(caller, factors));
    AD_TRY(read_diagonal(caller, factors, product));
    AD_TRY(check_condition(caller, a, factors));
    if (structure == AD_POSITIVE_DEFINITE)
        product->logarithm *= 2;
    if (structure == AD_POSITIVE_DEFINITE || !determinant)
        return AD_OK;
    AD_TRY(remove_row_scales(factors, &product->logarithm));
    return count_exchanges(factors, &product->sign);
}

void ad_factors_drop(ad_factors *factors)
{
    ad_view_drop(&factors->matrix);
    ad_view_drop(&factors->pivots);
    ad_view_drop(&factors->row_scales);
}

ad_status ad_factors_solve(const ad_factors *factors, bool transpose, const ad_view *x)
{
    const ad_view *matrix = &factors->matrix, transposed = ad_matrix_of(matrix, true);
    if (ad_view_size(x) == 0)
        return AD_OK;
    if (factors->structure == AD_GENERAL) {
        /* The factors are those of S A, so A^-1 = (S A)^-1 S and A^-T = S (S A)^-T. */
        if (!transpose)
            AD_TRY(scale_rows(factors, x));
        AD_TRY(ad_blas_of(x->spec.space)
                   ->getrs(transpose, (int)ad_rows(x), (int)ad_columns(x), columns_of(matrix),
                           pivots_of(factors), columns_of(x)));
        return transpose ? scale_rows(factors, x) : AD_OK;
    }
    if (factors->structure == AD_POSITIVE_DEFINITE) {
        AD_TRY(ad_triangular_solve(x, matrix, false));
        return ad_triangular_solve(x, &transposed, true);
    }
    return ad_triangular_solve(x, transpose ? &transposed : matrix,
                               (factors->structure == AD_UPPER_TRIANGULAR) != transpose);
}

ad_status ad_add_structured_adjoint(ad_structure structure, const ad_view *adjoint,
                                    const ad_view *slopes)
{
    const ad_triangle_weights read = {.below = structure != AD_UPPER_TRIANGULAR,
                                      .on = 1,
                                      .above = structure == AD_GENERAL ||
                                               structure == AD_UPPER_TRIANGULAR};
    AD_TRY(ad_matrix_add(adjoint, read, slopes));
    if (structure != AD_POSITIVE_DEFINITE)
        return AD_OK;
    const ad_view mirrored = ad_matrix_of(slopes, true);
    return ad_matrix_add(adjoint, (ad_triangle_weights){.below = 1}, &mirrored);
}
