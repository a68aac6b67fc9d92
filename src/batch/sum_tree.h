/* Adds up the sums of a batch's parts (parts.h), in an order that does not depend on where the
 * parts were cut.
 *
 * Floating-point addition is not associative, so every sum over the items follows one binary tree
 * over their indices. An executor sums one subtree, and this file continues the tree above that. A
 * *summary* holds the sums of the subtrees that still lack their sibling, like the digits of a
 * binary counter:
 *
 *     holds [0, 512) [512, 768)     push [768, 1024)     ->     holds [0, 1024) */
#ifndef AD_BATCH_SUM_TREE_H
#define AD_BATCH_SUM_TREE_H

#include "base/memory.h"
#include "batch/sums.h"

#include <adtape/summary.h>

/* All of a summary but its subtrees. A packed summary begins with these bytes, so the struct must
 * not change or have padding. */
typedef struct ad_summary_head {
    uint64_t format; /* identifies the packed format; see packed.c */
    uint64_t seed;
    int64_t grain; /* summaries may be joined at its multiples; 0 while the summary is empty */
    ad_sum_layout sums;
    ad_batch_report report;
    uint64_t failed_checks; /* bit s is set if an item failed a check with the ad_item_status s */
    uint64_t unused[7];     /* zeros, which version 1 of the packed format has here */
} ad_summary_head;

/* All-zero bytes are an empty summary. */
struct ad_summary {
    ad_summary_head head;
    /* In the order of their items. Each takes ad_subtree_length doubles. */
    AD_VECTOR(double) subtrees;
};

/* Where the fields of a subtree lie among its doubles. */
enum {
    AD_SUBTREE_FIRST, /* its first item */
    AD_SUBTREE_END,   /* the item after its last */
    AD_SUBTREE_ROW    /* the start of its row of sums */
};

/* The number of doubles in one subtree. */
static inline size_t ad_subtree_length(const ad_summary_head *head)
{
    return AD_SUBTREE_ROW + ad_sums_length(&head->sums);
}

/* Appends the subtree of the next items, and joins it to its siblings. The caller must have
 * reserved room for it. */
void ad_sum_tree_push(ad_summary *summary, const double *subtree);

/* Adds the counts of the next items to a report. */
void ad_report_add(ad_batch_report *report, const ad_batch_report *next);

/* Returns the row of sums over all the items, for the caller to free, or NULL if memory is
 * short. */
double *ad_sum_tree_total(const ad_summary *summary);

/* Copies those sums to outputs[p] for each summed port p, and fails if one has overflowed. */
ad_status ad_sum_tree_write(const ad_summary *summary, const ad_view *const *outputs);

#endif
