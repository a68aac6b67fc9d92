/* The host's BLAS and LAPACK, called by their Fortran interface. The library is opened at run time
 * rather than linked, because OpenBLAS starts a spinning thread per core in every process that
 * loads it. Each option of a routine is a string, whose length Fortran takes as an extra, last
 * argument.
 *
 * Builds with 32-bit integers (LP64) and with 64-bit ones (ILP64) export the same names. Integers
 * are passed by address, so a 64-bit one that is not negative serves both: an LP64 routine reads
 * its low half. Only the array of pivots differs, and a trial call shows which kind the library
 * is. */
#include "base/dense/blas.h"
#include "base/error.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "base/shared_library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an integer's low half must come first");

typedef const int64_t *integer;
#define INTEGER(value) (&(int64_t){value})

typedef void getrf_function(integer m, integer n, double *a, integer a_leading, void *pivots,
                            int64_t *info);
typedef double dot_function(integer n, const double *x, integer x_stride, const double *y,
                            integer y_stride);

static void (*dgemm)(const char *transpose_a, const char *transpose_b, integer m, integer n,
                     integer k, const double *alpha, const double *a, integer a_leading,
                     const double *b, integer b_leading, const double *beta, double *c,
                     integer c_leading, size_t, size_t);
static void (*dgemv)(const char *transpose, integer m, integer n, const double *alpha,
                     const double *a, integer a_leading, const double *x, integer x_stride,
                     const double *beta, double *y, integer y_stride, size_t);
static void (*dtrsm)(const char *side, const char *triangle, const char *transpose,
                     const char *diagonal, integer m, integer n, const double *alpha,
                     const double *a, integer a_leading, double *b, integer b_leading, size_t,
                     size_t, size_t, size_t);
static void (*dpotrf)(const char *triangle, integer n, double *a, integer a_leading, int64_t *info,
                      size_t);
static getrf_function *dgetrf;
static void (*dgetrs)(const char *transpose, integer n, integer count, const double *a,
                      integer a_leading, const void *pivots, double *b, integer b_leading,
                      int64_t *info, size_t);

static const ad_library_symbol symbols[] = {
    {"dgemm_", &dgemm},   {"dgemv_", &dgemv},   {"dtrsm_", &dtrsm}, {"dpotrf_", &dpotrf},
    {"dgetrf_", &dgetrf}, {"dgetrs_", &dgetrs}, {NULL, NULL}};

/* The size of LAPACK's integers in bits, or 0 if it cannot be used. */
static int lapack_bits;

/* Finds the size of a dgetrf's integers, by factorising a matrix whose two pivots both lie in row
 * 2. Returns 0 if the result fits neither size. */
static int bits_of_getrf(void *address)
{
    getrf_function *getrf;
    memcpy(&getrf, &address, sizeof address);
    int64_t pivots[2] = {0};
    getrf(INTEGER(2), INTEGER(2), (double[]){1, 2, 1, 0}, INTEGER(2), pivots, INTEGER(0));
    if (pivots[0] == 2 && pivots[1] == 2)
        return 64;
    return pivots[0] == ((int64_t)2 << 32 | 2) ? 32 : 0;
}

/* Finds the size of a ddot's integers. The length that it passes is 1 in its low half, and negative
 * as a whole. So a 32-bit routine sums one product, and a 64-bit one none. */
static int bits_of_dot(void *address)
{
    dot_function *dot;
    memcpy(&dot, &address, sizeof address);
    const double one = 1;
    return dot(INTEGER(1 - ((int64_t)1 << 32)), &one, INTEGER(1), &one, INTEGER(1)) == 0 ? 64 : 32;
}

/* Returns the routine of this name in the process's global scope, or NULL if there is none or it is
 * the opened library's own. */
static void *find_rival(void *process, void *library, const char *name)
{
    void *const address = dlsym(process, name);
    return address == dlsym(library, name) ? NULL : address;
}

/* Chooses between the opened library and a BLAS that the process already has. Returns the size of
 * the chosen LAPACK's integers, or 0 if neither is safe.
 *
 * The dynamic linker binds a library's calls of its own routines to those of the global scope, if
 * that has them. If their integers have another size, the opened LAPACK would compute wrongly or
 * write past its arrays. Only the process's own LAPACK is then safe. */
static int choose_lapack(void *process, void *library)
{
    void *const own_getrf = dlsym(library, "dgetrf_"), *const own_dot = dlsym(library, "ddot_");
    void *const rival_getrf = find_rival(process, library, "dgetrf_");
    void *const rival_dot = find_rival(process, library, "ddot_");
    const int rival_bits = rival_getrf ? bits_of_getrf(rival_getrf)
                           : rival_dot ? bits_of_dot(rival_dot)
                                       : 0;
    if (!rival_bits || rival_bits == (own_dot ? bits_of_dot(own_dot) : bits_of_getrf(own_getrf)))
        return bits_of_getrf(own_getrf);
    return rival_getrf && ad_library_bind(process, symbols) ? rival_bits : 0;
}

static ad_status start(void);

static ad_library library = {
    .purpose = "linear algebra",
    .name = "BLAS and LAPACK",
    .remedy = "install OpenBLAS, or name your library in adtape's build option `blas`",
    .absent = AD_ERROR_UNAVAILABLE,
    .symbols = symbols,
    .start = start};

static ad_status start(void)
{
    AD_HOLD_TRAPS;
    lapack_bits = choose_lapack(dlopen(NULL, RTLD_NOW), library.handle);
    return AD_OK;
}

static ad_status load(void)
{
    static const char *const files[] = {AD_BLAS_FILES NULL};
    return ad_library_load(&library, files);
}

static ad_status load_lapack(void)
{
    AD_TRY(load());
    if (lapack_bits)
        return AD_OK;
    return ad_fail(AD_ERROR_UNAVAILABLE,
                   "linear algebra needs a LAPACK with integers of the size that this process's "
                   "BLAS has, 32 or 64 bits; link the LAPACK that belongs to that BLAS, or name it "
                   "in adtape's build option `blas`");
}

bool ad_host_has_lapack(void)
{
    /* A search that failed is not repeated, since each one takes a lock and scans the disk. */
    static _Atomic bool is_missing;
    if (library.loaded)
        return lapack_bits != 0;
    if (is_missing)
        return false;
    char message[AD_MESSAGE_SIZE];
    (void)snprintf(message, sizeof message, "%s", ad_last_error());
    const bool found = load_lapack() == AD_OK;
    ad_error_set("%s", message);
    is_missing = !found;
    return found;
}

static const char *letter(bool transpose)
{
    return transpose ? "T" : "N";
}

static ad_status gemm(bool transpose_a, bool transpose_b, int m, int n, int k, double alpha,
                      ad_blas_array a, ad_blas_array b, double beta, ad_blas_array c)
{
    AD_TRY(load());
    dgemm(letter(transpose_a), letter(transpose_b), INTEGER(m), INTEGER(n), INTEGER(k), &alpha,
          a.data, INTEGER(a.leading), b.data, INTEGER(b.leading), &beta, c.data, INTEGER(c.leading),
          1, 1);
    return AD_OK;
}

static ad_status gemv(bool transpose, int m, int n, double alpha, ad_blas_array a, ad_blas_array x,
                      double beta, ad_blas_array y)
{
    AD_TRY(load());
    /* With a beta of 0, some releases of OpenBLAS multiply y by it, and keep a NaN. */
    for (int i = 0; beta == 0 && i < (transpose ? n : m); i++)
        y.data[(int64_t)i * y.leading] = 0;
    dgemv(letter(transpose), INTEGER(m), INTEGER(n), &alpha, a.data, INTEGER(a.leading), x.data,
          INTEGER(x.leading), &beta, y.data, INTEGER(y.leading), 1);
    return AD_OK;
}

static ad_status trsm(bool right, bool upper, bool transpose, int m, int n, ad_blas_array a,
                      ad_blas_array b)
{
    AD_TRY(load());
    dtrsm(right ? "R" : "L", upper ? "U" : "L", letter(transpose), "N", INTEGER(m), INTEGER(n),
          &(double){1}, a.data, INTEGER(a.leading), b.data, INTEGER(b.leading), 1, 1, 1, 1);
    return AD_OK;
}

static ad_status potrf(int n, ad_blas_array a, int *failed)
{
    AD_TRY(load_lapack());
    int64_t info = 0;
    dpotrf("L", INTEGER(n), a.data, INTEGER(a.leading), &info, 1);
    *failed = (int)info;
    return AD_OK;
}

static ad_status getrf(int n, ad_blas_array a, int *pivots)
{
    AD_TRY(load_lapack());
    AD_SCOPED int64_t *wide = lapack_bits == 64 ? ad_array_new((size_t)n, sizeof *wide) : NULL;
    if (lapack_bits == 64 && !wide)
        return ad_fail_memory();
    dgetrf(INTEGER(n), INTEGER(n), a.data, INTEGER(a.leading), wide ? (void *)wide : pivots,
           INTEGER(0));
    for (int i = 0; wide && i < n; i++)
        pivots[i] = (int)wide[i];
    return AD_OK;
}

static ad_status getrs(bool transpose, int n, int count, ad_blas_array a, const int *pivots,
                       ad_blas_array b)
{
    AD_TRY(load_lapack());
    AD_SCOPED int64_t *wide = lapack_bits == 64 ? ad_array_new((size_t)n, sizeof *wide) : NULL;
    if (lapack_bits == 64 && !wide)
        return ad_fail_memory();
    for (int i = 0; wide && i < n; i++)
        wide[i] = pivots[i];
    dgetrs(letter(transpose), INTEGER(n), INTEGER(count), a.data, INTEGER(a.leading),
           wide ? (const void *)wide : pivots, b.data, INTEGER(b.leading), INTEGER(0), 1);
    return AD_OK;
}

const ad_blas ad_host_blas = {gemm, gemv, trsm, potrf, getrf, getrs};
