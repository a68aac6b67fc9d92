#ifndef AD_BATCH_BATCH_H
#define AD_BATCH_BATCH_H

#include "batch/binding.h"

/* Runs all of a batch, in parts if it needs them, unseen by any recording. */
ad_status ad_batch_run(const ad_program *program, const ad_binding *binding,
                       ad_batch_report *report);

#endif
