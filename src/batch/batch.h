/* Runs a whole batch, which replays a program for many *items*, each with its own row of the views.
 * A call of ad_batch_eval or ad_batch_grad takes these steps:
 *
 * 1. The views are checked and gathered into a binding (binding.h).
 * 2. If a recording is open, the batch becomes a node of it, or is detached from it (node.h).
 * 3. The items are cut into parts, if the options need that (parts.h).
 * 4. Each part is one launch (launch.h) of code that was bound to such views (bind_batch.h). */
#ifndef AD_BATCH_BATCH_H
#define AD_BATCH_BATCH_H

#include "batch/binding.h"

/* Takes steps 3 and 4, and records nothing. It gives AD_ERROR_DIVERGED if any item *diverged*, by
 * failing one of the program's guards or checks. */
ad_status ad_batch_run(const ad_program *program, const ad_binding *binding,
                       ad_batch_report *report);

/* The error for a batch in which items have diverged. `failed_checks` is as ad_replay gives it. If
 * any item failed a check, the error names that cause, which a model would not cure. */
ad_status ad_fail_diverged(const ad_batch_report *report, uint64_t failed_checks);

#endif
