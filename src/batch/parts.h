/* Runs a batch in *parts*: consecutive ranges of its items, each of which is one subtree of its
 * sums (sum_tree.h). So the cuts change no bit of any sum. Summaries, progress callbacks,
 * offloading and models all need parts. A batch with none of them runs as a single launch
 * instead. */
#ifndef AD_BATCH_PARTS_H
#define AD_BATCH_PARTS_H

#include "batch/binding.h"

/* What runs each part: a program, or a model. */
typedef struct ad_part_runner {
    /* Writes the part's rows, its row of sums (sums.h) and its counts, as ad_replay does when it is
     * given a row of sums. The report starts as zeros. */
    ad_status (*run)(void *context, const ad_binding *part, double *row, ad_batch_report *report);
    void *context;
    /* If not 0, parts end at the multiples of this and nowhere else. That is for a runner whose own
     * order of summing is not the tree's, so that a cut elsewhere would change bits. */
    int64_t block;
} ad_part_runner;

/* Runs all parts, and writes all outputs and the binding's summary, if it has one. The report
 * counts the parts that were finished, also on failure. */
ad_status ad_parts_run(const ad_part_runner *runner, const ad_binding *binding,
                       ad_batch_report *report);

/* The first step of every batch: empties the options' summary, and returns their report, zeroed. If
 * they have no report, `spare` takes its place. */
ad_batch_report *ad_batch_begin(const ad_batch_options *options, ad_batch_report *spare);

#endif
