/* A user's function of plain doubles. It is immutable and counts its references,
 * because tapes and programs share it and are freed in any order. */
#ifndef AD_OPS_EXTERNAL_H
#define AD_OPS_EXTERNAL_H

#include <adtape/rules.h>
#include <stdatomic.h>

typedef struct ad_function {
    atomic_size_t references;
    ad_external_spec spec; /* its name lives as long as the function */
    size_t inputs, outputs;
    bool wrapped; /* the callbacks are the library's: they return an ad_status, with a message */
    size_t bytes; /* of the whole allocation */
    /* A wrapper may have this in place of a pullback: jacobian[j * n + i] = dy[j] / dx[i]. */
    ad_status (*jacobian)(const void *wrapper, const double *x, size_t n, const double *y, size_t m,
                          double *jacobian);
    max_align_t extra[];
} ad_function;

/* A function with one holder, or NULL if memory is short. If `wrapper` is not
 * NULL, the function is wrapped, and spec.user points to a copy of those bytes. */
ad_function *ad_function_new(const ad_external_spec *spec, size_t inputs, size_t outputs,
                             const void *wrapper, size_t wrapper_bytes);

/* Returns its argument. Both ignore NULL. */
ad_function *ad_function_retain(ad_function *function);
void ad_function_release(ad_function *function);

/* The two ways to run a function. A failure leaves a message on the calling
 * thread, and NaN in what was to be written. */
ad_status ad_function_forward(const ad_function *function, const double *x, double *y);

/* Overwrites x_adjoint; with zeros, and no callback, if every y_adjoint is 0. `kept` serves a run
 * of calls at one point: it starts as NULL, may receive their Jacobian, and is then freed. */
ad_status ad_function_pullback(const ad_function *function, const double *x, double *x_adjoint,
                               const double *y, const double *y_adjoint, double **kept);

/* Refuses to differentiate a pullback. */
ad_status ad_fail_second_order(const ad_function *function);

/* x_adjoint += the transposed m by n Jacobian times y_adjoint. A term with a factor 0 is 0. */
void ad_jacobian_pull(const double *jacobian, size_t m, size_t n, const double *y_adjoint,
                      double *x_adjoint);

#endif
