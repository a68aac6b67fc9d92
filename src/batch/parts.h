/* Runs a batch as parts, each a subtree of its sums. Summaries, progress, offloading and
 * models all come through here. */
#ifndef AD_BATCH_PARTS_H
#define AD_BATCH_PARTS_H

#include "batch/binding.h"

typedef struct ad_part_runner {
    /* As ad_replay with a row. The report starts as zeros. */
    ad_status (*run)(void *context, const ad_binding *part, double *row, ad_batch_report *report);
    void *context;
    /* If not 0, the parts end at its multiples and nowhere else, since the runner's own
     * order of summing follows no tree. */
    int64_t block;
} ad_part_runner;

/* Writes all outputs. The report counts the parts that were finished, also on failure. */
ad_status ad_parts_run(const ad_part_runner *runner, const ad_binding *binding,
                       ad_batch_report *report);

/* What every batch does first: empties the summary, and zeroes the report, which it
 * returns. If the options have none, that is `spare`. */
ad_batch_report *ad_batch_begin(const ad_batch_options *options, ad_batch_report *spare);

#endif
