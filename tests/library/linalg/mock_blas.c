/* A textbook BLAS and LAPACK whose integers have the type INTEGER. As in the real ones, LAPACK
 * calls BLAS by its exported names, so the dynamic linker decides whose BLAS that is. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#ifndef INTEGER
#define INTEGER int64_t
#endif

#define EXPORTED __attribute__((visibility("default")))

typedef const INTEGER *integer;

EXPORTED double ddot_(integer n, const double *x, integer x_stride, const double *y,
                      integer y_stride)
{
    double sum = 0;
    for (int64_t i = 0; i < *n; i++)
        sum += x[i * *x_stride] * y[i * *y_stride];
    return sum;
}

EXPORTED void dgemv_(const char *transpose, integer m, integer n, const double *alpha,
                     const double *a, integer leading, const double *x, integer x_stride,
                     const double *beta, double *y, integer y_stride)
{
    const bool flip = *transpose == 'T';
    for (int64_t i = 0; i < *(flip ? n : m); i++) {
        double sum = 0, *result = &y[i * *y_stride];
        for (int64_t k = 0; k < *(flip ? m : n); k++)
            sum += a[flip ? k + i * *leading : i + k * *leading] * x[k * *x_stride];
        *result = *alpha * sum + (*beta == 0 ? 0 : *beta * *result);
    }
}

EXPORTED void dgemm_(const char *transpose_a, const char *transpose_b, integer m, integer n,
                     integer k, const double *alpha, const double *a, integer a_leading,
                     const double *b, integer b_leading, const double *beta, double *c,
                     integer c_leading)
{
    const bool flip_a = *transpose_a == 'T', flip_b = *transpose_b == 'T';
    for (int64_t j = 0; j < *n; j++)
        for (int64_t i = 0; i < *m; i++) {
            double sum = 0, *result = &c[i + j * *c_leading];
            for (int64_t l = 0; l < *k; l++)
                sum += a[flip_a ? l + i * *a_leading : i + l * *a_leading] *
                       b[flip_b ? j + l * *b_leading : l + j * *b_leading];
            *result = *alpha * sum + (*beta == 0 ? 0 : *beta * *result);
        }
}

/* The tests need only a triangle on the left, and no factor. */
EXPORTED void dtrsm_(const char *side, const char *triangle, const char *transpose,
                     const char *diagonal, integer m, integer n, const double *alpha,
                     const double *a, integer a_leading, double *b, integer b_leading)
{
    (void)side, (void)alpha;
    const bool flip = *transpose == 'T', upwards = (*triangle == 'U') != flip;
    for (int64_t j = 0; j < *n; j++)
        for (int64_t done = 0; done < *m; done++) {
            const int64_t i = upwards ? *m - 1 - done : done;
            double *x = b + j * *b_leading;
            for (int64_t k = upwards ? i + 1 : 0; k < (upwards ? *m : i); k++)
                x[i] -= a[flip ? k + i * *a_leading : i + k * *a_leading] * x[k];
            x[i] /= *diagonal == 'U' ? 1 : a[i + i * *a_leading];
        }
}

#ifndef WITHOUT_LAPACK
/* A 64-bit BLAS that is given the address of the first 32-bit integer reads the second too, and
 * so finds a negative length. */
#define LENGTH(value) ((INTEGER[]){(INTEGER)(value), -1})

static void exchange_rows(double *a, int64_t leading, int64_t width, int64_t i, int64_t k)
{
    for (int64_t j = 0; j < width; j++) {
        const double kept = a[i + j * leading];
        a[i + j * leading] = a[k + j * leading];
        a[k + j * leading] = kept;
    }
}

EXPORTED void dpotrf_(const char *triangle, integer n, double *a, integer leading, INTEGER *info)
{
    (void)triangle;
    *info = 0;
    for (INTEGER j = 0; j < *n && !*info; j++) {
        double *column = a + (int64_t)j * *leading;
        for (int64_t i = j; i < *n; i++) {
            column[i] -= ddot_(LENGTH(j), a + i, leading, a + j, leading);
            column[i] = i == j ? sqrt(column[j]) : column[i] / column[j];
        }
        *info = column[j] > 0 ? 0 : j + 1;
    }
}

EXPORTED void dgetrf_(integer m, integer n, double *a, integer leading, INTEGER *pivots,
                      INTEGER *info)
{
    *info = 0;
    for (INTEGER j = 0; j < *n; j++) {
        double *column = a + (int64_t)j * *leading;
        INTEGER best = j;
        for (INTEGER i = 0; i < *m; i++) {
            column[i] -= ddot_(LENGTH(i < j ? i : j), a + i, leading, column, LENGTH(1));
            best = i > j && fabs(column[i]) > fabs(column[best]) ? i : best;
        }
        pivots[j] = best + 1;
        exchange_rows(a, *leading, *n, j, best);
        for (int64_t i = j + 1; i < *m; i++)
            column[i] /= column[j];
    }
}

EXPORTED void dgetrs_(const char *transpose, integer n, integer count, const double *a,
                      integer a_leading, integer pivots, double *b, integer b_leading,
                      INTEGER *info)
{
    const bool flip = *transpose == 'T';
    *info = 0;
    for (int64_t i = 0; !flip && i < *n; i++)
        exchange_rows(b, *b_leading, *count, i, pivots[i] - 1);
    for (int pass = 0; pass < 2; pass++)
        dtrsm_("L", pass == flip ? "L" : "U", transpose, pass == flip ? "U" : "N", LENGTH(*n),
               count, &(double){1}, a, a_leading, b, b_leading);
    for (int64_t i = *n; flip && i-- > 0;)
        exchange_rows(b, *b_leading, *count, i, pivots[i] - 1);
}
#endif
