/* A user's function of plain doubles, with its derivative, as ad_external and ad_implicit record
 * it. Tapes and programs share it and are freed in any order, so it is immutable and counts its
 * references. */
#ifndef AD_OPS_EXTERNAL_H
#define AD_OPS_EXTERNAL_H

#include <adtape/rules.h>
#include <stdatomic.h>

/* A function from `inputs` doubles to `outputs` doubles.
 *
 * It may be *wrapped*: its callbacks are then the library's own, around the user's, and spec.user
 * points to their data. They return an ad_status, and have set the message for it. */
typedef struct ad_function {
    atomic_size_t references;
    ad_external_spec spec;
    size_t inputs, outputs;
    bool wrapped;
    size_t bytes; /* of the whole allocation */
    /* A wrapped function may have this in place of a pullback. It sets jacobian[j * n + i] to the
     * derivative of y[j] by x[i]. */
    ad_status (*jacobian)(const void *wrapper, const double *x, size_t n, const double *y, size_t m,
                          double *jacobian);
    max_align_t extra[]; /* the wrapper's data, then the text of the name */
} ad_function;

/* Makes a function with one reference and its own copy of the name, or returns NULL if memory is
 * short. If `wrapper` is not NULL, the function is wrapped, and holds a copy of those bytes. */
ad_function *ad_function_new(const ad_external_spec *spec, size_t inputs, size_t outputs,
                             const void *wrapper, size_t wrapper_bytes);

/* Takes another reference, and returns the function. It ignores NULL. */
ad_function *ad_function_retain(ad_function *function);

/* Drops a reference, and frees the function if that was the last. It ignores NULL. */
void ad_function_release(ad_function *function);

/* Computes y from x. A failure leaves a message on the calling thread, and NaN in y. */
ad_status ad_function_forward(const ad_function *function, const double *x, double *y);

/* Overwrites x_adjoint with the adjoints of x; after a failure they are NaN. If every y_adjoint is
 * 0, they are 0 and no callback runs. *kept caches the Jacobian over several calls at one point: it
 * starts as NULL, and the caller frees it. */
ad_status ad_function_pullback(const ad_function *function, const double *x, double *x_adjoint,
                               const double *y, const double *y_adjoint, double **kept);

/* Returns the error for an attempt to differentiate the function's pullback. */
ad_status ad_fail_second_order(const ad_function *function);

/* Adds the transposed m by n Jacobian times y_adjoint to x_adjoint. A term with a factor of 0 is 0,
 * even if the other factor is infinite. */
void ad_jacobian_pull(const double *jacobian, size_t m, size_t n, const double *y_adjoint,
                      double *x_adjoint);

#endif
