/* Your own derivative rules. Failures are also kept on the tape. */
#ifndef ADTAPE_RULES_H
#define ADTAPE_RULES_H

#include <adtape/real.h>

/* Returns `value`, with the derivative partials[i] for x[i] and no other. Compute the value
 * and the partials with our operations, and the rule replays on every executor. */
AD_API_ ad_real ad_rule(ad_real value, const ad_real *x, const ad_real *partials, size_t n);

/* A function of plain doubles from n inputs to m outputs. Callbacks return 0 on
 * success. The struct and the name are copied; `user` must outlive the
 * recording and every program compiled from it. */
typedef struct ad_external_spec {
    const char *name; /* for messages */
    /* Writes y. */
    int (*forward)(const double *x, size_t n, double *y, size_t m, void *user);
    /* Writes x_adjoint[i], the sum of y_adjoint[j] * dy[j] / dx[i]. It starts as
     * zeros. Not called with every y_adjoint 0. */
    int (*pullback)(const double *x, double *x_adjoint, size_t n, const double *y,
                    const double *y_adjoint, size_t m, void *user);
    void *user;
    /* Your promise that the callbacks depend on their arguments alone and can
     * run on many threads at once. Batches on the CPU then call them for each
     * item. Without it, and on the GPU, the program is refused by name. */
    bool replayable;
} ad_external_spec;

/* Calls the function and records it as one node. */
AD_API_ ad_status ad_external(const ad_external_spec *spec, const ad_real *x, size_t n, ad_real *y,
                              size_t m);

/* m equations, residual(root, x) = 0, and your own solver for them. Ownership
 * and `replayable` are as for ad_external_spec. */
typedef struct ad_implicit_spec {
    const char *name;
    /* Writes the root, by any method, and returns 0 on success. */
    int (*solve)(const double *x, size_t n, double *root, size_t m, void *user);
    /* Writes the m residuals with our operations, from its arguments and constants. */
    void (*residual)(const ad_real *x, size_t n, const ad_real *root, ad_real *residuals, size_t m,
                     void *user);
    void *user;
    bool replayable;
    /* How close the solver has to come, absolutely or relatively; the default is 1e-6.
     * Newton's method then makes each entry right relative to itself. */
    double tolerance;
} ad_implicit_spec;

/* Records the root as one node, differentiated by the implicit function
 * theorem. AD_ERROR_NUMERIC if it is no root, or the Jacobian there is singular. */
AD_API_ ad_status ad_implicit(const ad_implicit_spec *spec, const ad_real *x, size_t n,
                              ad_real *root, size_t m);

/* Starts a preaccumulation: a part of the recording that is kept as its Jacobian alone. It may use
 * any value of the enclosing recording, and may nest. The Jacobian holds only at the recorded
 * point, so ad_compile refuses it by name. */
AD_API_ ad_status ad_preaccumulate_begin(const char *name);

/* Ends the preaccumulation. Its results y are replaced, in place, by values of the enclosing
 * recording; all else that was computed in it becomes stale. */
AD_API_ ad_status ad_preaccumulate_end(ad_real *y, size_t m);

#endif
