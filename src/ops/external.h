/* A user's function of plain doubles. It is immutable and counts its holders,
 * because tapes and programs share it and are freed in any order. */
#ifndef AD_OPS_EXTERNAL_H
#define AD_OPS_EXTERNAL_H

#include <adtape/rules.h>
#include <stdatomic.h>

typedef struct ad_function {
    atomic_size_t holders;
    ad_external_spec spec; /* its name lives as long as the function */
    size_t inputs, outputs;
    bool wrapped; /* the callbacks are the library's: they return an ad_status, with a message */
    size_t bytes; /* of the whole allocation */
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

/* Overwrites x_adjoint; with zeros, and no callback, if every y_adjoint is 0. */
ad_status ad_function_pullback(const ad_function *function, const double *x, double *x_adjoint,
                               const double *y, const double *y_adjoint);

#endif
