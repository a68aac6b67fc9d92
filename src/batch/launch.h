/* One launch of a program over the views of a batch (binding.h). */
#ifndef AD_BATCH_LAUNCH_H
#define AD_BATCH_LAUNCH_H

#include "batch/binding.h"

/* Runs the program for the binding's items, and counts those of each status in `report`. An item
 * that diverges, by failing a guard or a check, is counted and does not fail the call. For each
 * status s with which an item has failed a check, it sets bit s of *failed_checks.
 *
 * If the binding has a list of items, only those are run, and only their rows are written. Unless
 * `row` is NULL, the sums go to that host array (sums.h), and their views are left alone. */
ad_status ad_replay(const ad_program *program, const ad_binding *binding, double *row,
                    ad_batch_report *report, uint64_t *failed_checks);

#endif
