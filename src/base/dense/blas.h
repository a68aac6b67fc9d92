/* The routines that linear algebra needs of a memory space. They are BLAS's and LAPACK's
 * of the same names, on column-major doubles of that space, with no size of 0. */
#ifndef AD_BASE_DENSE_BLAS_H
#define AD_BASE_DENSE_BLAS_H

#include <adtape/view.h>

/* Element (i, j) lies at data[i + j * leading]; of a vector, element i at data[i * leading]. */
typedef struct ad_blas_array {
    double *data;
    int leading;
} ad_blas_array;

typedef struct ad_blas {
    ad_status (*gemm)(bool transpose_a, bool transpose_b, int m, int n, int k, double alpha,
                      ad_blas_array a, ad_blas_array b, double beta, ad_blas_array c);
    ad_status (*gemv)(bool transpose, int m, int n, double alpha, ad_blas_array a, ad_blas_array x,
                      double beta, ad_blas_array y);
    ad_status (*trsm)(bool right, bool upper, bool transpose, int m, int n, ad_blas_array a,
                      ad_blas_array b);
    /* Of the lower triangle. *failed is the pivot that it stopped at, from 1, or else 0. */
    ad_status (*potrf)(int n, ad_blas_array a, int *failed);
    /* The pivots lie in the space. A zero pivot is no failure. */
    ad_status (*getrf)(int n, ad_blas_array a, int *pivots);
    ad_status (*getrs)(bool transpose, int n, int count, ad_blas_array a, const int *pivots,
                       ad_blas_array b);
} ad_blas;

/* src/library/linalg implements it for AD_HOST, and gpu/ for AD_CUDA. */
extern const ad_blas ad_host_blas, ad_cuda_blas;

/* Loads the host's LAPACK if need be, and tells whether it can be used. It is for callers that can
 * do without, so it leaves the thread's last error as it was. */
bool ad_host_has_lapack(void);

static inline const ad_blas *ad_blas_of(ad_space space)
{
    return space == AD_CUDA ? &ad_cuda_blas : &ad_host_blas;
}

#endif
