/* Compares an operation on views with a textbook algorithm on the scalar tape. */
#ifndef TESTS_LIBRARY_LINALG_ORACLE_H
#define TESTS_LIBRARY_LINALG_ORACLE_H

#include "support/check.h"

/* How a matrix is held. BLAS takes the first three as they are. */
typedef enum form {
    ROW_MAJOR,
    COLUMN_MAJOR,
    PADDED,
    GAPPED,
    SINGLE,
    FORMS
} form;

/* A width of VECTOR makes a view of rank 1. */
enum {
    VECTOR = -1
};

typedef struct shape {
    int rows, width;
} shape;

static inline int columns_of(shape s)
{
    return s.width == VECTOR ? 1 : s.width;
}

/* Arrays are row-major. The result starts with active values of its own. */
typedef struct problem {
    shape result, a, b;
    const double *a_values; /* or NULL for any */
    ad_status (*on_views)(ad_view *result, ad_view *a, ad_view *b, const struct problem *p);
    void (*on_scalars)(ad_real *result, const ad_real *a, const ad_real *b,
                       const struct problem *p);
    const void *options;
} problem;

/* Checks the result, and the gradient of a weighted sum of it for all three views. On the
 * host, every combination of forms is tried; on the GPU, each view takes each form. */
void check_problem(const problem *p, ad_space space);

/* An n by n matrix that is well conditioned as the structure reads it, with NaN where that
 * does not. A general one needs its rows exchanged. */
double *matrix_for(ad_structure structure, int n);

/* The whole matrix that `a` stands for, or its transpose. */
ad_real *expanded(const ad_real *a, int n, ad_structure structure, bool transpose);

/* The sum of a view's elements times the weights, which is taken on the host. */
ad_real weighted_sum(ad_view *view, const double *weights);

/* Within `tolerance` times the largest of the wanted numbers. */
#define ALL_CLOSE(got, want, count, tolerance)                                                     \
    check_close(got, want, count, tolerance, #got, __FILE__, __LINE__)
void check_close(const double *got, const double *want, size_t count, double tolerance,
                 const char *what, const char *file, int line);

/* Ends the recording, and sweeps it for the views' adjoints alone. */
void sweep(ad_tape *tape, ad_real y);

#endif
