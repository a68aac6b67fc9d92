/* Replaying a program for many items at once.
 *
 * There is one view for each argument and result, and all lie in one space,
 * which decides where the batch runs.
 *
 *                 rank 1: (width)          rank 2: (items, width)
 *   argument      shared by all items      one row per item
 *   its adjoint   summed over the items    one row per item
 *   result        summed over the items    one row per item
 *
 * Outputs are overwritten, and may overlap neither each other nor an input. */
#ifndef ADTAPE_BATCH_H
#define ADTAPE_BATCH_H

#include <adtape/program.h>
#include <adtape/view.h>

/* The most items in one batch. */
#define AD_MAX_ITEMS (INT64_C(1) << 48)

typedef enum ad_item_status {
    AD_ITEM_OK = 0,
    AD_ITEM_DIVERGED = 1, /* failed a guard: its rows are NaN, and no sum counts it */
    AD_ITEM_NONFINITE = 2 /* has a NaN or infinite result or adjoint, which sums do count */
} ad_item_status;

typedef struct ad_batch_report {
    int64_t diverged, nonfinite; /* the items with each status */
    int64_t paths;               /* the programs that ran: 1, except for an ad_model */
    int64_t scalar_items;        /* the items that an ad_model ran on the scalar tape */
    uint64_t reserved[8];
} ad_batch_report;

typedef struct ad_batch_options {
    ad_view *status;         /* receives each item's ad_item_status: AD_INT32, rank 1 */
    ad_batch_report *report; /* receives the counts */
    int threads;             /* the most on the CPU; by default OpenMP's choice */
    uint64_t reserved[12];
} ad_batch_options;

/* Computes the results. If no view has rank 2, there is one item. `options` may
 * be NULL. The call returns when the work is done, on the GPU too.
 *
 * AD_ERROR_DIVERGED means that some items failed a guard, and that all the others
 * are right. After any other failure the outputs hold nothing of use. */
AD_API ad_status ad_batch_eval(const ad_program *program, ad_view *const *arguments,
                               size_t argument_count, ad_view *const *results, size_t result_count,
                               const ad_batch_options *options);

/* As ad_batch_eval, and fills the adjoint of every argument view that has one.
 * It differentiates the sum of all results. If any result view has an adjoint,
 * the results' adjoints are the seeds instead, and a result without one has seed 0. */
AD_API ad_status ad_batch_grad(const ad_program *program, ad_view *const *arguments,
                               size_t argument_count, ad_view *const *results, size_t result_count,
                               const ad_batch_options *options);

#endif
