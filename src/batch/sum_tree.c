#include "batch/sum_tree.h"

#include "base/error.h"

#include <string.h>

static void absorb(const ad_summary_head *head, double *left, const double *right)
{
    ad_sums_join(&head->sums, left + AD_NODE_ROW, right + AD_NODE_ROW);
    left[AD_NODE_END] = right[AD_NODE_END];
}

/* The size of the largest subtree that begins with the node, which must not be the first. */
static int64_t height_before(const double *node)
{
    const int64_t first = (int64_t)node[AD_NODE_FIRST];
    return first & -first;
}

static bool are_siblings(const double *left, const double *right)
{
    const double size = (double)height_before(right);
    return right[AD_NODE_FIRST] - left[AD_NODE_FIRST] == size &&
           right[AD_NODE_END] - right[AD_NODE_FIRST] == size;
}

void ad_tree_push(ad_summary *summary, const double *node)
{
    const size_t length = ad_node_length(&summary->head);
    double *last = summary->nodes.items + summary->nodes.count;
    memcpy(last, node, length * sizeof *node);
    for (; last > summary->nodes.items && are_siblings(last - length, last); last -= length)
        absorb(&summary->head, last - length, last);
    summary->nodes.count = (size_t)(last - summary->nodes.items) + length;
}

void ad_report_add(ad_batch_report *report, const ad_batch_report *next)
{
    report->diverged += next->diverged;
    report->nonfinite += next->nonfinite;
    report->paths = AD_MAX(report->paths, next->paths);
    report->scalar_items += next->scalar_items;
    report->items += next->items;
}

/* Neighbours that meet lower in the tree are joined first. */
double *ad_tree_total(const ad_summary *summary)
{
    const size_t length = ad_node_length(&summary->head);
    size_t count = summary->nodes.count;
    double *nodes = ad_array_new(AD_MAX(count, length), sizeof *nodes);
    if (!nodes || !count)
        return nodes;
    memcpy(nodes, summary->nodes.items, count * sizeof *nodes);
    for (int64_t height = 1; count > length; height *= 2) {
        double *last = nodes;
        for (const double *next = nodes + length; next < nodes + count; next += length)
            if (height_before(next) == height)
                absorb(&summary->head, last, next);
            else
                memmove(last += length, next, length * sizeof *next);
        count = (size_t)(last - nodes) + length;
    }
    return memmove(nodes, nodes + AD_NODE_ROW, (length - AD_NODE_ROW) * sizeof *nodes);
}

ad_status ad_tree_write(const ad_summary *summary, const ad_view *const *outputs)
{
    const ad_sums *sums = &summary->head.sums;
    AD_SCOPED double *row = ad_tree_total(summary);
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
