/* Detached results: views that were computed from active views while a recording was open, by work
 * that is not a node of it, such as ad_batch_grad.
 *
 * That work may have nothing to do with the recording, so it is not refused. But suppose that a
 * batch computes r from an active view x, and that the recording then uses r. A sweep would give x
 * an adjoint that lacks the path through r. So the pair (r, x) is remembered, and such a use is
 * refused. */
#ifndef AD_VIEW_STATE_DETACHED_H
#define AD_VIEW_STATE_DETACHED_H

#include "base/memory.h"
#include "view/view.h"

/* One result and one active view that it depends on. The pair keeps both alive, and is an error
 * once both flags are set. */
typedef struct ad_detached_result {
    ad_view result, source;
    bool result_used; /* the recording has used the result */
    bool source_used; /* the user expects the recording's sweep to give the source's adjoint */
} ad_detached_result;

/* The pairs of one recording. All-zero bytes are the empty list. */
typedef AD_VECTOR(ad_detached_result) ad_detached_results;

/* Notes that the result has been computed anew from the arguments, and so from the sources of any
 * argument that is itself a detached result. `has_gradient` says that the same work wrote the
 * arguments' adjoints, so that the recording owes them none until it uses them itself. */
ad_status ad_detached_add(ad_detached_results *list, const ad_view *result,
                          const ad_view *arguments, size_t count, bool has_gradient);

/* Notes that the recording uses the view, and refuses that if a gradient would be incomplete. */
ad_status ad_detached_use(ad_detached_results *list, const ad_view *view);

/* Frees the list, and drops its views. */
void ad_detached_free(ad_detached_results *list);

#endif
