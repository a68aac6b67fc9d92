/* A batch that runs while a recording is open.
 *
 * If all of its results have adjoints, it is one node of the recording, whose pullback is the same
 * batch with those adjoints as seeds. Any other batch is *detached* (view/state/detached.h): the
 * recording has no derivatives through it, and refuses a later use of its results that would need
 * them. */
#ifndef AD_BATCH_NODE_H
#define AD_BATCH_NODE_H

#include "batch/binding.h"

/* Whether the batch must be recorded as a node. */
bool ad_batch_is_node(const ad_binding *binding);

/* Runs such a batch, and records it. */
ad_status ad_batch_record(const ad_program *program, const ad_binding *binding,
                          ad_batch_report *report);

/* Must come before a batch or a model that is not a node. It refuses views that the recording
 * tracks (view/state/track.h), and tells the recording which results depend on active arguments. */
ad_status ad_batch_detach(const ad_binding *binding);

/* Keeps the failure of a detached batch on the tape, and returns it. Divergence and cancellation
 * are not kept, since they leave results with which the caller may go on. */
ad_status ad_batch_keep_error(ad_status status);

#endif
