/* Recording, and derivatives at the recorded point. */
#ifndef ADTAPE_TAPE_H
#define ADTAPE_TAPE_H

#include <adtape/real.h>

/* The operations of one run, in order. One thread may use a tape at a time;
 * between recordings it may pass to another. If a thread exits while recording,
 * the tape can be neither used nor freed. */
typedef struct ad_tape ad_tape;

/* The most nodes that one recording can hold. */
#define AD_MAX_NODES UINT64_C(4000000000)

/* A new tape, or NULL if memory is short. */
AD_API_ ad_tape *ad_tape_new(void);

/* Frees the tape, and drops its recording if this thread has one open. NULL is
 * ignored. Programs compiled from it stay valid. */
AD_API_ void ad_tape_free(ad_tape *tape);

/* Caps later recordings: their nodes, and the bytes of their nodes and
 * adjoints. 0 lifts a cap. A recording that would pass one fails with
 * AD_ERROR_LIMIT. Memory above the new cap is returned at the next begin. */
AD_API_ ad_status ad_tape_set_limits(ad_tape *tape, uint64_t max_nodes, size_t max_bytes);

/* Clears the tape, keeps its memory and binds it to this thread. Its earlier
 * values become stale. Recordings on different tapes nest, and share no values. */
AD_API_ ad_status ad_tape_begin(ad_tape *tape);

/* Ends this thread's innermost recording, and returns its first error. */
AD_API_ ad_status ad_tape_end(ad_tape *tape);

/* Fails this thread's recording with AD_ERROR_CALLBACK and this message, unless it has failed
 * already. This is how a function that the library records gives up: a loop's body, a model or a
 * residual. The call that ran it returns the failure. */
AD_API_ void ad_recording_fail(const char *reason);

/* gradient[i] = dy / dx[i], for i < n. Each x[i] is an input or any other
 * active value of the recording. It may be called again, for any y. On failure
 * the gradient and the adjoints of the tape's views are filled with NaN. */
AD_API_ ad_status ad_grad(ad_tape *tape, ad_real y, const ad_real *x, size_t n, double *gradient);

/* As ad_grad, for the sum of seeds[j] * y[j] over j < m. In one sweep, k sets of m seeds give k
 * gradients of n, one after another. Unless k is 1, the sweep takes k doubles for each node, and
 * a recording that has operations on views is refused by name. */
AD_API_ ad_status ad_vjp(ad_tape *tape, const ad_real *y, const double *seeds, size_t m,
                         const ad_real *x, size_t n, size_t k, double *gradients);

/* Forward mode: the tangent of y[j] is the sum of directions[i] * dy[j] / dx[i] over i < n. In one
 * sweep, k directions of n numbers give k tangents of m, one after another. On failure they are
 * NaN. A recording that has operations on views is refused by name: see <adtape/tangent.h>. */
AD_API_ ad_status ad_jvp(ad_tape *tape, const ad_real *x, const double *directions, size_t n,
                         const ad_real *y, size_t m, size_t k, double *tangents);

/* jacobian[j * n + i] = dy[j] / dx[i], in one sweep per row. On failure it is
 * filled with NaN. */
AD_API_ ad_status ad_jacobian(ad_tape *tape, const ad_real *y, size_t m, const ad_real *x, size_t n,
                              double *jacobian);

#endif
