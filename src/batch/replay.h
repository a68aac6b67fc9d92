#ifndef AD_BATCH_REPLAY_H
#define AD_BATCH_REPLAY_H

#include "batch/binding.h"

/* Runs the program, and counts in `report` the items of each status; to diverge
 * is no failure here. If the port after the statuses has a view (AD_INT64, rank 1),
 * only the items that it lists are run, and only their rows are written. Unless `row`
 * is NULL, the sums go there, on the host, and their views are not touched. */
ad_status ad_replay(const ad_program *program, const ad_binding *binding, double *row,
                    ad_batch_report *report);

#endif
