/* Gaussian elimination with partial pivoting. The rows are equilibrated, A is replaced by its
 * factors L and U, and the pivots and a condition estimate decide whether A is singular. Only the
 * factorisation and the solves differ between our own loops and LAPACK. */
#include "base/dense/eliminate.h"

#include "base/dense/blas.h"
#include "base/dense/condition.h"
#include "base/error.h"
#include "base/memory.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* Below this size a factorisation takes about a million operations or fewer. That is not worth
 * loading LAPACK for, which may start a thread for each core. */
enum {
    MIN_LAPACK_ROWS = 128,
    /* About how many times as fast as our own loops LAPACK does its arithmetic. */
    LAPACK_SPEEDUP = 10
};

/* The system [A | B] of ad_eliminate, or its factors. */
typedef struct square {
    double *rows;
    size_t m, width;
    double *work; /* scratch for m numbers */
} square;

static double element(const square *a, bool transpose, size_t i, size_t j)
{
    return a->rows[transpose ? j * a->width + i : i * a->width + j];
}

/* An ad_vector_map that multiplies by |A|, the matrix of A's absolute values. */
static ad_status multiply_by_magnitudes(const void *matrix, bool transpose, double *x)
{
    const square *a = matrix;
    memcpy(a->work, x, a->m * sizeof *x);
    memset(x, 0, a->m * sizeof *x);
    for (size_t i = 0; i < a->m; i++)
        for (size_t j = 0; j < a->m; j++)
            x[transpose ? j : i] += fabs(element(a, false, i, j)) * a->work[transpose ? i : j];
    return AD_OK;
}

/* Entry i of a factor's diagonal. That of L is all ones, and is not stored. In the transposed
 * product, L is the upper factor. */
static double diagonal(const square *lu, bool is_of_l, size_t i)
{
    return is_of_l ? 1 : element(lu, false, i, i);
}

/* An ad_vector_map that multiplies by |L| |U|. */
static ad_status multiply_by_factors(const void *factors, bool transpose, double *x)
{
    const square *lu = factors;
    for (size_t i = 0; i < lu->m; i++) {
        x[i] *= fabs(diagonal(lu, transpose, i));
        for (size_t j = i + 1; j < lu->m; j++)
            x[i] += fabs(element(lu, transpose, i, j)) * x[j];
    }
    for (size_t i = lu->m; i-- > 0;) {
        x[i] *= fabs(diagonal(lu, !transpose, i));
        for (size_t j = 0; j < i; j++)
            x[i] += fabs(element(lu, transpose, i, j)) * x[j];
    }
    return AD_OK;
}

/* An ad_vector_map that multiplies by the inverse of L U. */
static ad_status divide_by_factors(const void *factors, bool transpose, double *x)
{
    const square *lu = factors;
    for (size_t i = 0; i < lu->m; i++) {
        for (size_t j = 0; j < i; j++)
            x[i] -= element(lu, transpose, i, j) * x[j];
        x[i] /= diagonal(lu, !transpose, i);
    }
    for (size_t i = lu->m; i-- > 0;) {
        for (size_t j = i + 1; j < lu->m; j++)
            x[i] -= element(lu, transpose, i, j) * x[j];
        x[i] /= diagonal(lu, transpose, i);
    }
    return AD_OK;
}

/* Subtracts `factor` times `other` from the row. A factor of 0 is skipped, so that it gives 0 even
 * against an infinity. */
static void subtract_multiple(double *row, double factor, const double *other, size_t begin,
                              size_t end)
{
    if (factor != 0)
        for (size_t k = begin; k < end; k++)
            row[k] -= factor * other[k];
}

/* Exchanges rows i and j from column `begin` on. */
static void swap_rows(const square *a, size_t i, size_t j, size_t begin)
{
    double *first = a->rows + i * a->width, *second = a->rows + j * a->width;
    for (size_t k = begin; k < a->width; k++) {
        const double kept = first[k];
        first[k] = second[k];
        second[k] = kept;
    }
}

/* Whether pivot c is finite, and larger than the rounding errors of the products that were
 * subtracted from it. */
static bool is_sound_pivot(const square *lu, size_t c)
{
    double largest_product = 0;
    for (size_t k = 0; k < c; k++)
        largest_product =
            fmax(largest_product, fabs(element(lu, false, c, k) * element(lu, false, k, c)));
    const double pivot = element(lu, false, c, c);
    return isfinite(pivot) && fabs(pivot) > ad_lost_pivot_share(lu->m) * largest_product;
}

/* Replaces A by L and U, and exchanges the rows of B with those of A. Returns false as soon as a
 * pivot is not sound. */
static bool factorise(const square *a)
{
    for (size_t c = 0; c < a->m; c++) {
        size_t best = c;
        for (size_t j = c + 1; j < a->m; j++)
            if (fabs(element(a, false, j, c)) > fabs(element(a, false, best, c)))
                best = j;
        swap_rows(a, c, best, 0);
        if (!is_sound_pivot(a, c))
            return false;
        const double *top = a->rows + c * a->width;
        for (size_t j = c + 1; j < a->m; j++) {
            double *row = a->rows + j * a->width;
            row[c] /= top[c];
            subtract_multiple(row, row[c], top, c + 1, a->m);
        }
    }
    return true;
}

/* Solves with L and then with U, for the columns from `begin` up to `end`. */
static void substitute(const square *lu, size_t begin, size_t end)
{
    for (size_t j = 0; j < lu->m; j++)
        for (size_t c = 0; c < j; c++)
            subtract_multiple(lu->rows + j * lu->width, element(lu, false, j, c),
                              lu->rows + c * lu->width, begin, end);
    for (size_t j = lu->m; j-- > 0;) {
        double *row = lu->rows + j * lu->width;
        for (size_t c = lu->m; c-- > j + 1;)
            subtract_multiple(row, row[c], lu->rows + c * lu->width, begin, end);
        for (size_t k = begin; k < end; k++)
            row[k] /= row[j];
    }
}

static bool solve_by_own_loops(const square *a)
{
    if (!factorise(a))
        return false;
    substitute(a, a->m, a->width);
    return true;
}

/* Turns A from row-major to column-major order, or back. */
static void transpose_in_place(const square *a)
{
    for (size_t i = 0; i < a->m; i++)
        for (size_t j = 0; j < i; j++) {
            const double kept = a->rows[i * a->width + j];
            a->rows[i * a->width + j] = a->rows[j * a->width + i];
            a->rows[j * a->width + i] = kept;
        }
}

static bool are_finite(const double *x, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!isfinite(x[i]))
            return false;
    return true;
}

/* Leaves the same factors and solution in the rows as solve_by_own_loops does, up to rounding. */
static ad_status solve_by_lapack(const square *a, bool *solved)
{
    const size_t m = a->m, count = a->width - m;
    AD_SCOPED int *pivots = ad_array_new(m, sizeof *pivots);
    AD_SCOPED double *columns = ad_array_new(count * m, sizeof *columns);
    if (!pivots || !columns)
        return ad_fail_memory();
    for (size_t i = 0; i < m; i++)
        for (size_t k = 0; k < count; k++)
            columns[k * m + i] = element(a, false, i, m + k);
    const ad_blas_array lu = {.data = a->rows, .leading = (int)a->width};
    transpose_in_place(a);
    AD_TRY(ad_host_blas.getrf((int)m, lu, pivots));
    if (count)
        AD_TRY(ad_host_blas.getrs(false, (int)m, (int)count, lu, pivots,
                                  (ad_blas_array){.data = columns, .leading = (int)m}));
    transpose_in_place(a);

    *solved = false;
    for (size_t c = 0; c < m; c++) {
        if (!is_sound_pivot(a, c))
            return AD_OK;
        swap_rows(a, c, (size_t)pivots[c] - 1, m);
    }
    /* LAPACK makes NaN of 0 times infinity, so a column that is not finite is solved again. */
    for (size_t k = 0; k < count; k++) {
        if (!are_finite(columns + k * m, m))
            substitute(a, m + k, m + k + 1);
        else
            for (size_t i = 0; i < m; i++)
                a->rows[i * a->width + m + k] = columns[k * m + i];
    }
    *solved = true;
    return AD_OK;
}

/* Whether L and U will have so few entries that our own loops, which skip zeros, beat LAPACK. That
 * is so for a band, in any order of its rows. Step c of the elimination involves only the rows that
 * begin at column c or before it, and they fill in no further than the longest of them reaches. */
static ad_status has_narrow_factors(const square *a, bool *narrow)
{
    /* For each column: how many rows begin there, and the end of the longest of them. */
    AD_SCOPED size_t *beginning = ad_array_new(2 * a->m, sizeof *beginning);
    if (!beginning)
        return ad_fail_memory();
    size_t *furthest = beginning + a->m;
    for (size_t i = 0; i < a->m; i++) {
        size_t first = 0, end = a->m;
        while (first + 1 < end && element(a, false, i, first) == 0)
            first++;
        while (first + 1 < end && element(a, false, i, end - 1) == 0)
            end--;
        beginning[first]++;
        furthest[first] = AD_MAX(furthest[first], end);
    }
    size_t entries = 0, rows = 0, end = 0;
    for (size_t c = 0; c < a->m; c++) {
        rows += beginning[c];
        end = AD_MAX(end, furthest[c]);
        entries += (AD_MAX(rows, c) - c) + (AD_MAX(end, c) - c);
    }
    *narrow = entries * LAPACK_SPEEDUP < a->m * a->m;
    return AD_OK;
}

ad_status ad_eliminate(double *rows, size_t m, size_t width, ad_elimination method,
                       double *log_determinant)
{
    *log_determinant = -INFINITY;
    for (size_t i = 0; i < m; i++)
        if (!are_finite(rows + i * width, m))
            return AD_OK;
    AD_SCOPED double *scales = ad_array_new(2 * m, sizeof *scales);
    if (!scales)
        return ad_fail_memory();
    const square a = {.rows = rows, .m = m, .width = width, .work = scales + m};
    bool is_scaled;
    AD_TRY(ad_equilibrate(&a, m, multiply_by_magnitudes, scales, &is_scaled));
    for (size_t i = 0; is_scaled && i < m; i++)
        for (size_t k = 0; k < width; k++)
            rows[i * width + k] *= scales[i];

    const bool may_use_lapack =
        method == AD_ELIMINATE_FAST && m >= MIN_LAPACK_ROWS && width <= INT_MAX;
    bool is_narrow = false, solved;
    if (may_use_lapack)
        AD_TRY(has_narrow_factors(&a, &is_narrow));
    if (may_use_lapack && !is_narrow && ad_host_has_lapack())
        AD_TRY(solve_by_lapack(&a, &solved));
    else
        solved = solve_by_own_loops(&a);
    if (!solved)
        return AD_OK;

    ad_condition condition;
    AD_TRY(ad_estimate_condition(&a, m, multiply_by_factors, divide_by_factors, &condition));
    if (condition == AD_SINGULAR)
        return AD_OK;
    *log_determinant = 0;
    for (size_t i = 0; i < m; i++)
        *log_determinant += log(fabs(element(&a, false, i, i))) - (is_scaled ? log(scales[i]) : 0);
    return AD_OK;
}
