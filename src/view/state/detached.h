/* Views that were computed from active views while a recording was open, by work that is no node
 * of it, such as ad_batch_grad. Such work may have nothing to do with the recording, so it is not
 * refused. What is refused is a later use that would need the derivatives that were dropped. */
#ifndef AD_VIEW_STATE_DETACHED_H
#define AD_VIEW_STATE_DETACHED_H

#include "base/memory.h"
#include "view/view.h"

/* Both views are held. */
typedef struct ad_detached_result {
    ad_view result, source;
    bool result_used;
    bool source_used; /* the recording owes the source an adjoint */
} ad_detached_result;

/* All-zero bytes are the empty list. */
typedef AD_VECTOR(ad_detached_result) ad_detached_results;

void ad_detached_free(ad_detached_results *list);

/* Notes that the result has been computed anew from the arguments. With `has_gradient`, the same
 * work wrote their adjoints, so the recording owes them none until it uses them itself. */
ad_status ad_detached_add(ad_detached_results *list, const ad_view *result,
                          const ad_view *arguments, size_t count, bool has_gradient);

/* Notes that the recording uses the view, and refuses that if a gradient would be incomplete. */
ad_status ad_detached_use(ad_detached_results *list, const ad_view *view);

#endif
