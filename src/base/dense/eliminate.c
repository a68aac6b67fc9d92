/* Gaussian elimination with partial pivoting. A is replaced by its factors L and U. */
#include "base/dense/eliminate.h"

#include "base/dense/condition.h"
#include "base/error.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

typedef struct square {
    double *rows;
    size_t m, width;
    double *work; /* m numbers */
} square;

static double element(const square *a, bool transpose, size_t i, size_t j)
{
    return a->rows[transpose ? j * a->width + i : i * a->width + j];
}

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

/* L has a diagonal of ones, which is not stored. Transposed, it is the upper factor. */
static double diagonal(const square *lu, bool is_of_l, size_t i)
{
    return is_of_l ? 1 : element(lu, false, i, i);
}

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

static void subtract_multiple(double *row, double factor, const double *other, size_t begin,
                              size_t end)
{
    if (factor != 0)
        for (size_t k = begin; k < end; k++)
            row[k] -= factor * other[k];
}

static void raise_pivot(const square *a, size_t column)
{
    double *top = a->rows + column * a->width, *best = top;
    for (size_t j = column + 1; j < a->m; j++)
        if (fabs(element(a, false, j, column)) > fabs(best[column]))
            best = a->rows + j * a->width;
    for (size_t k = 0; k < a->width; k++) {
        const double kept = top[k];
        top[k] = best[k];
        best[k] = kept;
    }
}

/* False if a pivot is not finite, or no more than rounding error. */
static bool triangulate(const square *a)
{
    for (size_t c = 0; c < a->m; c++) {
        raise_pivot(a, c);
        const double *top = a->rows + c * a->width;
        double taken = 0;
        for (size_t k = 0; k < c; k++)
            taken = fmax(taken, fabs(top[k] * element(a, false, k, c)));
        if (!(isfinite(top[c]) && fabs(top[c]) > ad_lost_pivot_share(a->m) * taken))
            return false;
        for (size_t j = c + 1; j < a->m; j++) {
            double *row = a->rows + j * a->width;
            row[c] /= top[c];
            subtract_multiple(row, row[c], top, c + 1, a->width);
        }
    }
    return true;
}

static void substitute_back(const square *a)
{
    for (size_t c = a->m; c-- > 0;) {
        double *row = a->rows + c * a->width;
        for (size_t k = a->m; k < a->width; k++)
            row[k] /= row[c];
        for (size_t j = 0; j < c; j++)
            subtract_multiple(a->rows + j * a->width, element(a, false, j, c), row, a->m, a->width);
    }
}

ad_status ad_eliminate(double *rows, size_t m, size_t width, double *log_determinant)
{
    *log_determinant = -INFINITY;
    for (size_t i = 0; i < m; i++)
        for (size_t j = 0; j < m; j++)
            if (!isfinite(rows[i * width + j]))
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
    if (!triangulate(&a))
        return AD_OK;
    ad_condition condition;
    AD_TRY(ad_estimate_condition(&a, m, multiply_by_factors, divide_by_factors, &condition));
    if (condition == AD_SINGULAR)
        return AD_OK;
    substitute_back(&a);
    *log_determinant = 0;
    for (size_t i = 0; i < m; i++)
        *log_determinant += log(fabs(element(&a, false, i, i))) - (is_scaled ? log(scales[i]) : 0);
    return AD_OK;
}
