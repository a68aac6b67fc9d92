/* An operation on views that is one node with a pullback of its own. Given what
 * it reads, writes and needs, this deals with the ledger, the watches and the tape. */
#ifndef AD_LIBRARY_ARRAY_OPERATION_H
#define AD_LIBRARY_ARRAY_OPERATION_H

#include "view/state/saved_values.h"

#include <adtape/kernel.h>

typedef struct ad_operation_view {
    ad_view values;
    int access;
    /* Borrowed during a pullback. Those that do not apply have no buffer. */
    ad_view before, after, adjoint;
    ad_saved_values *saved_before, *saved_after;
} ad_operation_view;

typedef struct ad_operation ad_operation;

/* Both run with no recording current, and have the duties that <adtape/kernel.h> gives. */
typedef struct ad_operation_kind {
    ad_status (*forward)(ad_operation *operation);
    ad_status (*pullback)(ad_operation *operation);
    bool same_strides; /* saved values must have their view's strides */
} ad_operation_kind;

struct ad_operation {
    const ad_operation_kind *kind;
    ad_user_kernel_spec spec; /* with the copies of its name and of `user` */
    bool active;              /* something that it reads is differentiated */
    bool steep;               /* it reads a steep view: see kernel/reverse/steep.h */
    ad_operation_view *views;
    size_t count;
    double *x, *x_adjoint, *y;
    const double *y_adjoint;
    size_t n, m;
    size_t bytes;
    max_align_t memory[]; /* holds the copies and the arrays */
};

/* As ad_user_kernel, for arguments that have been checked, and calling `kind` in place
 * of the spec's callbacks. The caller keeps a failure on the tape. */
ad_status ad_operation_run(const ad_operation_kind *kind, const ad_user_kernel_spec *spec,
                           const ad_user_view *views, size_t count, const ad_real *x, size_t n,
                           ad_real *y, size_t m);

static inline bool ad_access_writes(int access)
{
    return access & AD_OVERWRITES;
}

static inline bool ad_access_differentiates(const ad_view *view, int access)
{
    return view->spec.adjoint && !(access & AD_STOPS_GRADIENT);
}

#endif
