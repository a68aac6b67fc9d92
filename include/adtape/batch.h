/* Replaying a program for many items at once.
 *
 * There is one view for each argument and result, and all lie in one space,
 * which decides where the batch runs, unless it is offloaded.
 *
 *                 rank 1: (width)          rank 2: (items, width)
 *   argument      shared by all items      one row per item
 *   its adjoint   summed over the items    one row per item
 *   result        summed over the items    one row per item
 *
 * Outputs are overwritten, and may overlap neither each other nor an input.
 *
 * In a recording, ad_batch_eval is one node if all of its results have adjoints. Of any other
 * batch, the recording refuses a use that would lose derivatives. Failures are also kept on the
 * tape, except that a batch that is no node may diverge or be cancelled. */
#ifndef ADTAPE_BATCH_H
#define ADTAPE_BATCH_H

#include <adtape/program.h>
#include <adtape/progress.h>
#include <adtape/summary.h>

/* The most items in one batch. */
#define AD_MAX_ITEMS (INT64_C(1) << 48)

/* A batch that is cut into parts at multiples of this keeps every bit of its sums. */
#define AD_BATCH_GRAIN 256

/* What became of one item. */
typedef enum ad_item_status {
    AD_ITEM_OK = 0,
    AD_ITEM_DIVERGED = 1,  /* failed a guard: its rows are NaN, and no sum counts it */
    AD_ITEM_NONFINITE = 2, /* has a NaN or infinite result or adjoint, which sums do count */
    /* The rest are treated as a diverged item is, and say what it did. */
    AD_ITEM_BAD_INDEX = 3, /* used an index of a table, or a number of a draw, that is not valid */
    AD_ITEM_BAD_COUNT = 4, /* gave a loop bounds that are not whole, or in the wrong order */
    AD_ITEM_ENDLESS = 5    /* did not end a loop within the limit on turns */
} ad_item_status;

/* A field that is zero takes its default. */
typedef struct ad_batch_options {
    ad_view *status;         /* receives each item's ad_item_status: AD_INT32, rank 1 */
    ad_batch_report *report; /* receives the counts */
    int threads;             /* the most on the CPU; by default OpenMP's choice */
    /* Runs on the GPU, although some or all views are in host memory. Their rows pass through
     * `offload_bytes` of the device's memory, 512 MiB by default, while other rows run. */
    bool offload;
    size_t offload_bytes;
    /* The count. By default it is that of the views' rows, or 1 if no view has rank 2.
     * Random draws need either rows or a count. */
    int64_t items;
    /* Runs a part of a larger batch: the views' row 0 is its item `first_item`, for the random
     * draws and for the order of the sums. Give each part a summary, and merge those. */
    int64_t first_item;
    uint64_t seed;       /* of the random draws */
    ad_summary *summary; /* receives the sums, with their means and standard errors */
    /* Told of the items done, between parts of the batch. It may read the summary so far. */
    ad_progress_function progress;
    void *user;
} ad_batch_options;

/* Computes the results. `options` may be NULL. The call returns when the work is
 * done, on the GPU too.
 *
 * AD_ERROR_DIVERGED means that some items failed a guard or were flagged, and that all the
 * others are right. AD_ERROR_NUMERIC means that a sum overflowed, although no item did; the outputs
 * and the report are written, and the summary is empty. After AD_ERROR_CANCELLED the report and the
 * summary are those of the items that were done, whose rows are written. After any other failure
 * the outputs hold nothing of use, and the summary is empty. */
AD_API_ ad_status ad_batch_eval(const ad_program *program, ad_view *const *arguments,
                                size_t argument_count, ad_view *const *results, size_t result_count,
                                const ad_batch_options *options);

/* As ad_batch_eval, and fills the adjoint of every argument view that has one.
 * It differentiates the sum of all results. If any result view has an adjoint,
 * the results' adjoints are the seeds instead, and a result without one has seed 0.
 * Seeds that were never written are an error. */
AD_API_ ad_status ad_batch_grad(const ad_program *program, ad_view *const *arguments,
                                size_t argument_count, ad_view *const *results, size_t result_count,
                                const ad_batch_options *options);

#endif
