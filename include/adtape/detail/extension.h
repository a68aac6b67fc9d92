/* The interface for extensions: our own libraries, such as adtape-mpi, that carry derivatives out
 * of the process. An extension can follow the events of a recording, and can record adjoint hooks,
 * which are nodes that call it during each sweep. It must check that ad_version is its own version.
 * Nothing here is for users. */
#ifndef ADTAPE_DETAIL_EXTENSION_H
#define ADTAPE_DETAIL_EXTENSION_H

#include <adtape/real.h>
#include <adtape/summary.h>
#include <adtape/view.h>

/* Sets the text of ad_last_error. */
AD_API_ void ad_error_set_(const char *message);

/* Makes a failure, with the text of ad_last_error, the current recording's error, unless there is
 * no recording or it has failed already. Returns the status. */
AD_API_ ad_status ad_tape_keep_error_(ad_status status);

/* If any of the summary's items has diverged, gives the error that one batch of them all would
 * give. Otherwise it gives AD_OK. */
AD_API_ ad_status ad_summary_fail_diverged_(const ad_summary *summary);

/* Tells whether a recording is open. It fails if that recording has failed, or if a hook recorded
 * now would not run exactly once in each sweep. */
AD_API_ ad_status ad_tape_probe_(bool *recording);

/* What a tape tells its extension. */
typedef enum ad_event_ {
    AD_RECORDING_ENDS_,
    AD_SWEEP_BEGINS_, /* not sent for a recording that has failed */
    AD_SWEEP_ENDS_,   /* sent only if the beginning was a success */
    AD_TAPE_FORGETS_  /* the last event, which may come before the recording has ended */
} ad_event_;

/* An extension's link to one recording. `notify` gets `user`, `key`, and the status so far, whose
 * text is ad_last_error. It returns the status that the library then reports. */
typedef struct ad_extension_ {
    ad_status (*notify)(void *user, uint64_t key, ad_event_ event, ad_status status);
    void *user;
    uint64_t key;
} ad_extension_;

/* Attaches an extension to the current recording, which can have only one. It allocates nothing,
 * and works even if the recording has failed. From then on each sweep visits all nodes, whatever
 * the seeds, and may come only after the recording has ended. */
AD_API_ ad_status ad_tape_set_extension_(const ad_extension_ *extension);

/* An adjoint hook. Every sweep calls its `pullback` with an adjoint to read or add to, even if that
 * adjoint is 0. */
typedef struct ad_adjoint_hook_ {
    const char *name; /* static */
    ad_status (*pullback)(void *user, ad_view *adjoint);
    void (*release)(void *user); /* called once, also on failure */
    void *user;
    size_t bytes; /* that `user` holds, which count against the tape's memory cap */
} ad_adjoint_hook_;

/* Records a hook on the adjoint of the view's present values. If the view has no adjoint,
 * `pullback` gets NULL. */
AD_API_ ad_status ad_hook_view_(const ad_adjoint_hook_ *hook, ad_view *view);

/* How many tangents the scalars of the current recording have; 0 if none has had any. */
AD_API_ size_t ad_tangent_count_(void);

/* Reads tangents as ad_tangents_read does, in order to send them. They stay tangents at the
 * receiver, so this is never refused as nested forward mode. */
AD_API_ ad_status ad_tangents_to_send_(ad_real y, ad_real *tangents, size_t k);

/* These record a hook on `count` rows of numbers, each a scalar followed by its k tangents.
 * `pullback` gets their adjoints as a host view of shape (count, k + 1), or (count) if k is 0.
 *
 * With ad_hook_operands_, what `pullback` adds to that view is added to the adjoints of x.
 * ad_hook_results_ makes the constants y active, and `pullback` reads their adjoints. */
AD_API_ ad_status ad_hook_operands_(const ad_adjoint_hook_ *hook, const ad_real *x, size_t count,
                                    size_t k);
AD_API_ ad_status ad_hook_results_(const ad_adjoint_hook_ *hook, ad_real *y, size_t count,
                                   size_t k);

/* Takes the place of ad_hook_results_ when no recording is open. In an unrecorded step of a
 * checkpointed loop, it makes the constants y stale outside that step. */
AD_API_ void ad_hook_unrecorded_(ad_real *y, size_t count);

/* In a pullback, adds a view of the same extents, from any space, to the adjoint. */
AD_API_ ad_status ad_hook_add_(ad_view *adjoint, ad_view *terms);

#endif
