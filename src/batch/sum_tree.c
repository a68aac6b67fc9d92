/* The tree of a batch's sums: see sum_tree.h. A *complete* subtree has 2^k items, and starts at a
 * multiple of 2^k. Only those at the two ends of a summary can be incomplete. */
#include "batch/sum_tree.h"

#include "base/error.h"

#include <string.h>

/* Extends the subtree `left` by its neighbour `right`. */
static void absorb(const ad_summary_head *head, double *left, const double *right)
{
    ad_sums_join(&head->sums, left + AD_SUBTREE_ROW, right + AD_SUBTREE_ROW);
    left[AD_SUBTREE_END] = right[AD_SUBTREE_END];
}

/* The size of the largest complete subtree that could start where this one does, which must not be
 * at item 0. The larger it is, the higher in the tree this subtree meets the one before it. */
static int64_t largest_size_at(const double *subtree)
{
    const int64_t first = (int64_t)subtree[AD_SUBTREE_FIRST];
    return first & -first;
}

/* Whether the two are complete, and are the halves of one subtree. */
static bool are_siblings(const double *left, const double *right)
{
    const double size = (double)largest_size_at(right);
    return right[AD_SUBTREE_FIRST] - left[AD_SUBTREE_FIRST] == size &&
           right[AD_SUBTREE_END] - right[AD_SUBTREE_FIRST] == size;
}

void ad_sum_tree_push(ad_summary *summary, const double *subtree)
{
    const size_t length = ad_subtree_length(&summary->head);
    double *last = summary->subtrees.items + summary->subtrees.count;
    memcpy(last, subtree, length * sizeof *subtree);
    while (last > summary->subtrees.items && are_siblings(last - length, last)) {
        absorb(&summary->head, last - length, last);
        last -= length;
    }
    summary->subtrees.count = (size_t)(last - summary->subtrees.items) + length;
}

void ad_report_add(ad_batch_report *report, const ad_batch_report *next)
{
    report->diverged += next->diverged;
    report->nonfinite += next->nonfinite;
    report->paths = AD_MAX(report->paths, next->paths);
    report->scalar_items += next->scalar_items;
    report->items += next->items;
}

/* Works on a copy, one level of the tree at a time: neighbours that meet lower are joined first. */
double *ad_sum_tree_total(const ad_summary *summary)
{
    const size_t length = ad_subtree_length(&summary->head);
    size_t count = summary->subtrees.count;
    double *subtrees = ad_array_new(AD_MAX(count, length), sizeof *subtrees);
    if (!subtrees || !count)
        return subtrees;
    memcpy(subtrees, summary->subtrees.items, count * sizeof *subtrees);
    for (int64_t size = 1; count > length; size *= 2) {
        double *last = subtrees;
        for (const double *next = subtrees + length; next < subtrees + count; next += length) {
            if (largest_size_at(next) == size) {
                absorb(&summary->head, last, next);
            } else {
                last += length;
                memmove(last, next, length * sizeof *next);
            }
        }
        count = (size_t)(last - subtrees) + length;
    }
    return memmove(subtrees, subtrees + AD_SUBTREE_ROW,
                   (length - AD_SUBTREE_ROW) * sizeof *subtrees);
}

ad_status ad_sum_tree_write(const ad_summary *summary, const ad_view *const *outputs)
{
    const ad_sum_layout *sums = &summary->head.sums;
    AD_SCOPED double *row = ad_sum_tree_total(summary);
    if (!row)
        return ad_fail_memory();
    for (size_t p = 0; p < sums->port_count; p++)
        if (sums->summed[p])
            AD_TRY(ad_sums_write(sums, row, p, outputs[p]));
    for (size_t p = 0; p < sums->port_count && !summary->head.report.nonfinite; p++)
        if (sums->summed[p])
            AD_TRY(ad_sums_check(sums, row, p, outputs[p]->spec.type));
    return AD_OK;
}
