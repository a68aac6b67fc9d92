/* For our own libraries that carry derivatives out of the process, such as adtape-mpi. They
 * check that ad_version is theirs. Nothing here is for users. */
#ifndef ADTAPE_DETAIL_EXTENSION_H
#define ADTAPE_DETAIL_EXTENSION_H

#include <adtape/real.h>
#include <adtape/view.h>

/* Sets the text of ad_last_error. */
AD_API_ void ad_error_set_(const char *message);

/* Keeps a failure, with that text, on the current recording if there is one. Returns it. */
AD_API_ ad_status ad_tape_keep_error_(ad_status status);

/* Tells whether a recording is open. Fails if that has failed, or if what it records
 * would not be swept exactly once in each sweep. */
AD_API_ ad_status ad_tape_probe_(bool *recording);

typedef enum ad_event_ {
    AD_RECORDING_ENDS_,
    AD_SWEEP_BEGINS_, /* not sent for a recording that has failed */
    AD_SWEEP_ENDS_,   /* sent only if the beginning was a success */
    AD_TAPE_FORGETS_  /* the last event, which may come before the recording has ended */
} ad_event_;

/* `notify` gets the status so far, with its text, and returns the one that stands. */
typedef struct ad_extension_ {
    ad_status (*notify)(void *user, uint64_t key, ad_event_ event, ad_status status);
    void *user;
    uint64_t key;
} ad_extension_;

/* Gives the current recording its one partner, even if it has failed. It allocates nothing.
 * The recording is then swept whole, whatever the seeds, and only once it has ended. */
AD_API_ ad_status ad_tape_set_extension_(const ad_extension_ *partner);

/* A node that gives `pullback` an adjoint to read or add to, in every sweep, even if it is 0. */
typedef struct ad_adjoint_hook_ {
    const char *name; /* static */
    ad_status (*pullback)(void *user, ad_view *adjoint);
    void (*release)(void *user); /* called once, also on failure */
    void *user;
    size_t bytes; /* that `user` holds */
} ad_adjoint_hook_;

/* Taps the adjoint of a view as it is now. With none, the view that `pullback` gets is NULL. */
AD_API_ ad_status ad_hook_view_(const ad_adjoint_hook_ *tap, ad_view *view);

/* How many tangents the scalars of the current recording have; 0 if none has had any. */
AD_API_ size_t ad_tangent_count_(void);

/* As ad_tangents_read, for a message. It takes no derivative, so it is not refused as nested. */
AD_API_ ad_status ad_tangents_to_send_(ad_real y, ad_real *tangents, size_t k);

/* These take `count` rows, each a scalar and then its k tangents. Their adjoints come as a host
 * view: (count, k + 1), or (count) if k is 0. What the first tap adds to it is passed on to x.
 * The second makes the constants y active, and reads their adjoints. */
AD_API_ ad_status ad_hook_operands_(const ad_adjoint_hook_ *tap, const ad_real *x, size_t count,
                                    size_t k);
AD_API_ ad_status ad_hook_results_(const ad_adjoint_hook_ *tap, ad_real *y, size_t count, size_t k);

/* With no recording open, comes after the constants y have been received. In a checkpointed
 * step, it makes them stale outside that step. */
AD_API_ void ad_hook_unrecorded_(ad_real *y, size_t count);

/* In a pullback, adds a view of the same extents, from any space, to the adjoint. */
AD_API_ ad_status ad_hook_add_(ad_view *adjoint, ad_view *terms);

#endif
