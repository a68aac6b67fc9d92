/* BLAS and LAPACK, by their Fortran interface with 32-bit integers. They are opened rather
 * than linked, because OpenBLAS starts a spinning thread per core in every process that
 * loads it. Each option is a string, whose length Fortran takes as a last argument. */
#include "base/error.h"
#include "base/library.h"
#include "view/blas.h"

static void (*dgemm)(const char *transpose_a, const char *transpose_b, const int *m, const int *n,
                     const int *k, const double *alpha, const double *a, const int *a_leading,
                     const double *b, const int *b_leading, const double *beta, double *c,
                     const int *c_leading, size_t, size_t);
static void (*dgemv)(const char *transpose, const int *m, const int *n, const double *alpha,
                     const double *a, const int *a_leading, const double *x, const int *x_stride,
                     const double *beta, double *y, const int *y_stride, size_t);
static void (*dtrsm)(const char *side, const char *triangle, const char *transpose,
                     const char *diagonal, const int *m, const int *n, const double *alpha,
                     const double *a, const int *a_leading, double *b, const int *b_leading, size_t,
                     size_t, size_t, size_t);
static void (*dpotrf)(const char *triangle, const int *n, double *a, const int *a_leading,
                      int *info, size_t);
static void (*dgetrf)(const int *m, const int *n, double *a, const int *a_leading, int *pivots,
                      int *info);
static void (*dgetrs)(const char *transpose, const int *n, const int *count, const double *a,
                      const int *a_leading, const int *pivots, double *b, const int *b_leading,
                      int *info, size_t);

static ad_status load(void)
{
    static const ad_symbol symbols[] = {
        {"dgemm_", &dgemm},   {"dgemv_", &dgemv},   {"dtrsm_", &dtrsm}, {"dpotrf_", &dpotrf},
        {"dgetrf_", &dgetrf}, {"dgetrs_", &dgetrs}, {NULL, NULL}};
    static ad_library library = {
        .purpose = "linear algebra",
        .name = "BLAS and LAPACK",
        .remedy = "install OpenBLAS, or name your library in adtape's build option `blas`",
        .absent = AD_ERROR_UNAVAILABLE,
        .symbols = symbols};
    static const char *const files[] = {AD_BLAS_FILES NULL};
    return ad_library_load(&library, files);
}

static const char *letter(bool transpose)
{
    return transpose ? "T" : "N";
}

static ad_status gemm(bool transpose_a, bool transpose_b, int m, int n, int k, double alpha,
                      ad_columns a, ad_columns b, double beta, ad_columns c)
{
    AD_TRY(load());
    dgemm(letter(transpose_a), letter(transpose_b), &m, &n, &k, &alpha, a.data, &a.leading, b.data,
          &b.leading, &beta, c.data, &c.leading, 1, 1);
    return AD_OK;
}

static ad_status gemv(bool transpose, int m, int n, double alpha, ad_columns a, ad_columns x,
                      double beta, ad_columns y)
{
    AD_TRY(load());
    /* With a beta of 0, some releases of OpenBLAS multiply y by it, and keep a NaN. */
    for (int i = 0; beta == 0 && i < (transpose ? n : m); i++)
        y.data[(int64_t)i * y.leading] = 0;
    dgemv(letter(transpose), &m, &n, &alpha, a.data, &a.leading, x.data, &x.leading, &beta, y.data,
          &y.leading, 1);
    return AD_OK;
}

static ad_status trsm(bool right, bool upper, bool transpose, int m, int n, ad_columns a,
                      ad_columns b)
{
    AD_TRY(load());
    dtrsm(right ? "R" : "L", upper ? "U" : "L", letter(transpose), "N", &m, &n, &(double){1},
          a.data, &a.leading, b.data, &b.leading, 1, 1, 1, 1);
    return AD_OK;
}

static ad_status potrf(int n, ad_columns a, int *failed)
{
    AD_TRY(load());
    dpotrf("L", &n, a.data, &a.leading, failed, 1);
    return AD_OK;
}

static ad_status getrf(int n, ad_columns a, int *pivots)
{
    AD_TRY(load());
    dgetrf(&n, &n, a.data, &a.leading, pivots, &(int){0});
    return AD_OK;
}

static ad_status getrs(bool transpose, int n, int count, ad_columns a, const int *pivots,
                       ad_columns b)
{
    AD_TRY(load());
    dgetrs(letter(transpose), &n, &count, a.data, &a.leading, pivots, b.data, &b.leading, &(int){0},
           1);
    return AD_OK;
}

const ad_blas ad_host_blas = {gemm, gemv, trsm, potrf, getrf, getrs};
