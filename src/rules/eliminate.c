/* Gaussian elimination with partial pivoting. */
#include "rules/eliminate.h"

#include <float.h>
#include <math.h>

/* Scales `count` entries by the power of two, which rounds nothing, that brings
 * the largest of the first `measured` into [0.5, 1). Returns its exponent. */
static int equilibrate(double *x, size_t stride, size_t measured, size_t count)
{
    double largest = 0;
    for (size_t i = 0; i < measured; i++)
        largest = fmax(largest, fabs(x[i * stride]));
    int exponent;
    frexp(largest, &exponent);
    for (size_t i = 0; i < count; i++)
        x[i * stride] = ldexp(x[i * stride], -exponent);
    return -exponent;
}

static void subtract_multiple(double *row, double factor, const double *other, size_t begin,
                              size_t end)
{
    if (factor != 0)
        for (size_t k = begin; k < end; k++)
            row[k] -= factor * other[k];
}

static void raise_pivot(double *rows, size_t m, size_t width, size_t column)
{
    double *top = rows + column * width, *best = top;
    for (size_t j = column + 1; j < m; j++)
        if (fabs(rows[j * width + column]) > fabs(best[column]))
            best = rows + j * width;
    for (size_t k = column; k < width; k++) {
        const double kept = top[k];
        top[k] = best[k];
        best[k] = kept;
    }
}

static bool triangulate(double *rows, size_t m, size_t width)
{
    /* After scaling, a pivot this small may be nothing but rounding error. */
    const double negligible = 4 * (double)m * DBL_EPSILON;
    for (size_t c = 0; c < m; c++) {
        raise_pivot(rows, m, width, c);
        const double *top = rows + c * width;
        if (!(fabs(top[c]) > negligible))
            return false;
        for (size_t j = c + 1; j < m; j++)
            subtract_multiple(rows + j * width, rows[j * width + c] / top[c], top, c + 1, width);
    }
    return true;
}

bool ad_eliminate(double *rows, size_t m, size_t width, int *column_exponents)
{
    for (size_t j = 0; j < m; j++) {
        for (size_t c = 0; c < m; c++)
            if (!isfinite(rows[j * width + c]))
                return false;
        equilibrate(rows + j * width, 1, m, width);
    }
    for (size_t c = 0; c < m; c++)
        column_exponents[c] = equilibrate(rows + c, width, m, m);
    if (!triangulate(rows, m, width))
        return false;
    for (size_t c = m; c-- > 0;) {
        double *row = rows + c * width;
        for (size_t k = m; k < width; k++)
            row[k] /= row[c];
        for (size_t j = 0; j < c; j++)
            subtract_multiple(rows + j * width, rows[j * width + c], row, m, width);
        for (size_t k = m; k < width; k++)
            row[k] = ldexp(row[k], column_exponents[c]);
    }
    return true;
}
