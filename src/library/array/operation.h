/* The common frame of operations on views that are one tape node with a hand-written pullback:
 * prefix sums, norms, batches and ad_user_kernel.
 *
 * An operation supplies a forward function and a pullback, and says how it accesses each view. The
 * frame reports those accesses to the recording, saves the values that the pullback asks for,
 * records the node, opens the adjoints before the pullback, and clears those of overwritten views
 * after it. */
#ifndef AD_LIBRARY_ARRAY_OPERATION_H
#define AD_LIBRARY_ARRAY_OPERATION_H

#include "view/state/saved_values.h"

#include <adtape/kernel.h>

/* One of an operation's views. */
typedef struct ad_operation_view {
    ad_view values;
    int access; /* flags of enum ad_user_access */
    /* During the pullback: the values from before and after the operation, and the adjoint. They
     * are borrowed, and have no buffer if the access did not ask for them. */
    ad_view before, after, adjoint;
    /* the owners of the memory of `before` and `after` */
    ad_saved_values *saved_before, *saved_after;
} ad_operation_view;

typedef struct ad_operation ad_operation;

/* The two functions of an operation. Both run with no recording current, and have the duties that
 * <adtape/kernel.h> gives to a user's callbacks. */
typedef struct ad_operation_kind {
    ad_status (*forward)(ad_operation *operation);
    ad_status (*pullback)(ad_operation *operation);
    bool same_strides; /* saved values must have their view's strides */
} ad_operation_kind;

/* One call of an operation. If it is recorded, this is the data of its node. */
struct ad_operation {
    const ad_operation_kind *kind;
    ad_user_kernel_spec spec; /* its name and `user` point to copies in `memory` */
    bool active;              /* something that it reads is differentiated */
    bool steep;               /* it reads a steep view; see kernel/reverse/steep.h */
    ad_operation_view *views;
    size_t count;              /* of the views */
    double *x, *x_adjoint, *y; /* n scalar inputs, their adjoints, and m scalar outputs */
    const double *y_adjoint;   /* during the pullback, points into the sweep's adjoints */
    size_t n, m;
    size_t bytes;         /* the size of this allocation */
    max_align_t memory[]; /* holds the copies and the arrays */
};

/* Runs an operation, and records it if derivatives are affected. The arguments are those of
 * ad_user_kernel, already checked; the functions of `kind` replace the spec's callbacks. The caller
 * makes a failure the recording's error. */
ad_status ad_operation_run(const ad_operation_kind *kind, const ad_user_kernel_spec *spec,
                           const ad_user_view *views, size_t count, const ad_real *x, size_t n,
                           ad_real *y, size_t m);

/* Whether an access of enum ad_user_access changes the view. */
static inline bool ad_access_writes(int access)
{
    return access & AD_OVERWRITES;
}

/* Whether derivatives pass through a view that is accessed in this way. */
static inline bool ad_access_differentiates(const ad_view *view, int access)
{
    return view->spec.adjoint && !(access & AD_STOPS_GRADIENT);
}

#endif
