/* A batch inside a recording. If all of its results have adjoints, it is one node, whose pullback
 * is the same batch with those adjoints as seeds. Any other batch is kept apart from the
 * recording. */
#ifndef AD_BATCH_NODE_H
#define AD_BATCH_NODE_H

#include "batch/binding.h"

bool ad_batch_is_node(const ad_binding *binding);

/* Runs such a batch and records it. */
ad_status ad_batch_record(const ad_program *program, const ad_binding *binding,
                          ad_batch_report *report);

/* Comes before a batch or a model that is no node. Refuses views that the recording follows, and
 * tells it which results it must not take for constants. */
ad_status ad_batch_detach(const ad_binding *binding);

/* Keeps the failure of such a batch on the tape, unless it leaves results that the caller may
 * go on with. Returns the status. */
ad_status ad_batch_keep_error(ad_status status);

#endif
