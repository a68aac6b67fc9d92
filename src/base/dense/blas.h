/* The BLAS and LAPACK routines that each memory space provides. Each does what the standard routine
 * of its name does. All arrays are column-major doubles in that space, and no size may be 0. */
#ifndef AD_BASE_DENSE_BLAS_H
#define AD_BASE_DENSE_BLAS_H

#include <adtape/view.h>

/* A matrix or a vector. Element (i, j) of a matrix lies at data[i + j * leading], and element i of
 * a vector at data[i * leading]. */
typedef struct ad_blas_array {
    double *data;
    int leading;
} ad_blas_array;

/* Below, op(a) is a or its transpose. */
typedef struct ad_blas {
    /* c = alpha op(a) op(b) + beta c, where c is m by n and k is the inner size. */
    ad_status (*gemm)(bool transpose_a, bool transpose_b, int m, int n, int k, double alpha,
                      ad_blas_array a, ad_blas_array b, double beta, ad_blas_array c);
    /* y = alpha op(a) x + beta y, where a is m by n. */
    ad_status (*gemv)(bool transpose, int m, int n, double alpha, ad_blas_array a, ad_blas_array x,
                      double beta, ad_blas_array y);
    /* Replaces the m by n matrix b by op(a)^-1 b, or if `right` by b op(a)^-1. a is triangular. */
    ad_status (*trsm)(bool right, bool upper, bool transpose, int m, int n, ad_blas_array a,
                      ad_blas_array b);
    /* Replaces the lower triangle of a by its Cholesky factor. *failed receives 0, or the number,
     * from 1, of the first pivot that was not positive. */
    ad_status (*potrf)(int n, ad_blas_array a, int *failed);
    /* Replaces a by its LU factors. Row i was exchanged with row pivots[i] - 1. That array lies in
     * the space too. A zero pivot is not a failure. */
    ad_status (*getrf)(int n, ad_blas_array a, int *pivots);
    /* Replaces the `count` columns of b by op(A)^-1 b, where a and `pivots` come from getrf. */
    ad_status (*getrs)(bool transpose, int n, int count, ad_blas_array a, const int *pivots,
                       ad_blas_array b);
} ad_blas;

/* host_blas.c defines the first, and gpu/ the second. */
extern const ad_blas ad_host_blas, ad_cuda_blas;

/* Loads the host's LAPACK if need be, and tells whether it can be used. It is for callers that can
 * do without, so it leaves the thread's last error as it was. */
bool ad_host_has_lapack(void);

/* The routines for arrays in this space. */
static inline const ad_blas *ad_blas_of(ad_space space)
{
    return space == AD_CUDA ? &ad_cuda_blas : &ad_host_blas;
}

#endif
