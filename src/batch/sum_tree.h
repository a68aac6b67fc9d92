/* The top of the one binary tree that sums follow. A batch that runs in parts gives each
 * executor a whole subtree at a time, and a summary holds the subtrees that still lack
 * their sibling. So no split of the items changes a bit. */
#ifndef AD_BATCH_SUM_TREE_H
#define AD_BATCH_SUM_TREE_H

#include "base/memory.h"
#include "batch/sums.h"

#include <adtape/summary.h>

/* It has no padding, and is the start of a packed summary. */
typedef struct ad_summary_head {
    uint64_t format, seed;
    int64_t grain; /* of the places where it may be joined; 0 until a batch has filled it */
    ad_sum_layout sums;
    ad_batch_report report;
    uint64_t unused[8]; /* zeros, which version 1 of the packed format has here */
} ad_summary_head;

/* All-zero bytes are the empty summary. */
struct ad_summary {
    ad_summary_head head;
    /* In the order of their items. Each is its first item, its end, and a row of sums. */
    AD_VECTOR(double) subtrees;
};

enum {
    AD_SUBTREE_FIRST,
    AD_SUBTREE_END,
    AD_SUBTREE_ROW
};

static inline size_t ad_subtree_length(const ad_summary_head *head)
{
    return AD_SUBTREE_ROW + ad_sums_length(&head->sums);
}

/* Adds the node of the next items. There must be room for it. */
void ad_sum_tree_push(ad_summary *summary, const double *subtree);

/* Adds the counts of the next items to a report. */
void ad_report_add(ad_batch_report *report, const ad_batch_report *next);

/* The row of all the items, for the caller to free; NULL if memory is short. */
double *ad_sum_tree_total(const ad_summary *summary);

/* Copies that row to the view of each summed port, and fails if a sum has overflowed. */
ad_status ad_sum_tree_write(const ad_summary *summary, const ad_view *const *outputs);

#endif
