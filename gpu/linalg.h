/* The parts of cuBLAS and cuSOLVER that we call. They are declared here because linalg.c opens
 * those libraries at run time, and the build does not need their headers.
 * Handles and streams are `void *` here, and enumerations are `int`. */
#ifndef AD_GPU_LINALG_H
#define AD_GPU_LINALG_H

/* The constants of their headers that are used, under their own names. */
enum {
    CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_FILL_MODE_LOWER = 0,
    CUBLAS_FILL_MODE_UPPER = 1,
    CUBLAS_DIAG_NON_UNIT = 0,
    CUBLAS_SIDE_LEFT = 0,
    CUBLAS_SIDE_RIGHT = 1,
    CUBLAS_OP_N = 0,
    CUBLAS_OP_T = 1,
    CUSOLVER_STATUS_ALLOC_FAILED = 2
};

/* clang-format off */
/* The functions to bind. Each row has the name, the suffix that cublas_v2.h adds to it, and the
 * parameters. */
#define AD_CUBLAS_FUNCTIONS(X)                                                                     \
    X(cublasCreate, "_v2", void **handle)                                                          \
    X(cublasSetStream, "_v2", void *handle, void *stream)                                          \
    X(cublasDgemm, "_v2", void *handle, int transpose_a, int transpose_b, int m, int n, int k,     \
      const double *alpha, const double *a, int a_leading, const double *b, int b_leading,         \
      const double *beta, double *c, int c_leading)                                                \
    X(cublasDgemv, "_v2", void *handle, int transpose, int m, int n, const double *alpha,          \
      const double *a, int a_leading, const double *x, int x_stride, const double *beta,           \
      double *y, int y_stride)                                                                     \
    X(cublasDtrsm, "_v2", void *handle, int side, int triangle, int transpose, int diagonal,       \
      int m, int n, const double *alpha, const double *a, int a_leading, double *b, int b_leading)

#define AD_CUSOLVER_FUNCTIONS(X)                                                                   \
    X(cusolverDnCreate, "", void **handle)                                                         \
    X(cusolverDnSetStream, "", void *handle, void *stream)                                         \
    X(cusolverDnDpotrf_bufferSize, "", void *handle, int triangle, int n, double *a,               \
      int a_leading, int *work_size)                                                               \
    X(cusolverDnDpotrf, "", void *handle, int triangle, int n, double *a, int a_leading,           \
      double *work, int work_size, int *info)                                                      \
    X(cusolverDnDgetrf_bufferSize, "", void *handle, int m, int n, double *a, int a_leading,       \
      int *work_size)                                                                              \
    X(cusolverDnDgetrf, "", void *handle, int m, int n, double *a, int a_leading, double *work,    \
      int *pivots, int *info)                                                                      \
    X(cusolverDnDgetrs, "", void *handle, int transpose, int n, int count, const double *a,        \
      int a_leading, const int *pivots, double *b, int b_leading, int *info)
/* clang-format on */

#endif
