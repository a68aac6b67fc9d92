/* Linear algebra on views, and rules for your own linear solver and fixed-point iteration.
 *
 * The views of one call lie in one space, in any layout, and a destination may overlap
 * the operands. With no recording open, a call just computes. `options` may be NULL.
 * Failures are also kept on the tape. */
#ifndef ADTAPE_LINALG_H
#define ADTAPE_LINALG_H

#include <adtape/real.h>
#include <adtape/view.h>

/* The next four calls are one node each. They load BLAS and LAPACK, or cuBLAS and
 * cuSOLVER, when first used, and give AD_ERROR_UNAVAILABLE without them. */

typedef struct ad_matmul_options {
    bool transpose_a, transpose_b; /* a vector is its own transpose */
    bool add;                      /* to the destination, instead of overwriting it */
} ad_matmul_options;

/* product = a b, for a matrix a. The other two are both matrices or both vectors. */
AD_API_ ad_status ad_matmul(ad_view *product, ad_view *a, ad_view *b,
                            const ad_matmul_options *options);

typedef struct ad_cholesky_options {
    bool upper; /* read the upper triangle, and write the upper factor */
} ad_cholesky_options;

/* The lower triangular factor with factor factor^T = a, and zeros above its diagonal.
 * `a` is read as AD_POSITIVE_DEFINITE. AD_ERROR_NUMERIC if it is not, to working precision. */
AD_API_ ad_status ad_cholesky(ad_view *factor, ad_view *a, const ad_cholesky_options *options);

/* What a square view stands for. Elements that are not read may hold anything, and get
 * no adjoint. */
typedef enum ad_structure {
    AD_GENERAL = 0,
    AD_LOWER_TRIANGULAR = 1,
    AD_UPPER_TRIANGULAR = 2,
    /* Only the lower triangle is read. An element below the diagonal also stands for
     * its mirror image, and gets the adjoints of both. */
    AD_POSITIVE_DEFINITE = 3
} ad_structure;

typedef struct ad_solve_options {
    ad_structure structure; /* of the view as it is given */
    bool transpose;         /* solve a^T x = b */
} ad_solve_options;

/* Solves a x = b, for a vector b or for each column of a matrix. AD_ERROR_NUMERIC, with
 * x unchanged, if `a` is not positive definite as promised, or is singular to working
 * precision in any units of its rows and columns. */
AD_API_ ad_status ad_solve(ad_view *x, ad_view *a, ad_view *b, const ad_solve_options *options);

typedef struct ad_logdet_options {
    ad_structure structure;
} ad_logdet_options;

/* *result = log |det a|, and *sign = 1 or -1. If `sign` is NULL, a negative determinant is
 * AD_ERROR_NUMERIC, as is a matrix that ad_solve refuses. On failure they are NaN and 0. */
AD_API_ ad_status ad_logdet(ad_view *a, const ad_logdet_options *options, ad_real *result,
                            int *sign);

/* Writes `result` from `x`, and returns 0 on success. Both are float64 views without gaps
 * that the library lends for the call, with the extents, space and order of dimensions of
 * the solution. A function that writes `x` is refused. */
typedef int (*ad_view_function)(ad_view *result, ad_view *x, void *user);

/* A linear operator A, and your own solvers for it. The struct and the name are copied;
 * `user` must outlive the recording's sweeps. */
typedef struct ad_operator_spec {
    const char *name; /* for messages */
    /* result = A x, with our operations. The views and values that it uses get their
     * adjoints. `result` starts as zeros. */
    ad_view_function apply;
    /* Solves A result = x by any method, unrecorded. `result` starts as a guess: the
     * destination's values. */
    ad_view_function solve;
    /* Solves A^T result = x in the sweep, from a guess of zeros. For a symmetric
     * operator, give `solve` again. */
    ad_view_function solve_transposed;
    void *user;
    /* Each row's residual is brought below tolerance times the size of that row's own
     * terms, and of the right-hand side. The default is 1e-6. */
    double tolerance;
    /* Saves solves where all rows have the same units: residuals below this fraction of the
     * right-hand side's largest entry are left as they are. The default is 0. */
    double negligible;
} ad_operator_spec;

/* Solves A x = b for views of equal extents and any rank, and records one call of `apply`.
 * Both solvers' results are checked against it, and a solver is called again for the rows
 * that it neglected. AD_ERROR_NUMERIC, from this call or from the sweep, if that gives no
 * solution. */
AD_API_ ad_status ad_solve_operator(const ad_operator_spec *spec, ad_view *x, ad_view *b);

/* The struct and the name are copied. Sweeps call nothing of yours. */
typedef struct ad_fixed_point_spec {
    const char *name;
    /* The next iterate, with our operations. The views and values that it uses get their
     * adjoints. `result` starts as zeros. Nothing may carry over from call to call. */
    ad_view_function step;
    void *user;
    /* The error allowed in each entry of the solution and of its adjoint, relative to that
     * entry. The default is 1e-10. */
    double tolerance;
    /* Within these, the largest entries of each must settle. The default is 10000. Smaller
     * entries may take four times as many, and at least 1000. */
    int64_t max_iterations;
    /* Saves iterations where all entries have the same units: those below this fraction of the
     * largest need not settle. The default is 0. */
    double negligible;
} ad_fixed_point_spec;

/* Iterates x = step(x) from the values in x, and records only the last step. The first
 * guess gets no adjoint. AD_ERROR_NUMERIC, from this call with x unchanged or from the
 * sweep, if an iteration does not converge. */
AD_API_ ad_status ad_fixed_point(const ad_fixed_point_spec *spec, ad_view *x);

#endif
