/* Packs a summary (sum_tree.h) into bytes, and merges packed summaries.
 *
 * The bytes are an ad_summary_head and then the subtrees, exactly as they lie in memory. Users
 * store them, so the format must not change. They may also be damaged, so they are checked before
 * use. */
#include "base/error.h"
#include "base/fpu.h"
#include "batch/sum_tree.h"

#include <adtape/batch.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The letters "adsums" and a version, which must change if the layout or the order of any sum
 * does. */
#define FORMAT UINT64_C(0x616473756d730001)

ad_status ad_summary_pack(const ad_summary *summary, void *bytes, size_t capacity, size_t *size)
{
    if (!summary || !size)
        return ad_fail_null("the summary and the size");
    ad_summary_head head = summary->head;
    head.format = FORMAT;
    *size = sizeof head + summary->subtrees.count * sizeof(double);
    if (!bytes)
        return AD_OK;
    if (capacity < *size)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the summary takes %zu bytes, and there is room for %zu; pass NULL for the "
                       "bytes to learn the size",
                       *size, capacity);
    memcpy(bytes, &head, sizeof head);
    if (summary->subtrees.count)
        memcpy((char *)bytes + sizeof head, summary->subtrees.items, *size - sizeof head);
    return AD_OK;
}

/* Whether an unpacked summary can be used safely: its counts are in range and agree with each
 * other, and its subtrees cover its items in order. */
static bool is_consistent(const ad_summary *summary)
{
    const ad_summary_head *head = &summary->head;
    const ad_batch_report *report = &head->report;
    if (!head->grain)
        return !summary->subtrees.count;
    if (head->grain < 0 || head->sums.port_count > 2 * AD_MAX_ARGUMENTS ||
        head->sums.argument_count > head->sums.port_count || head->sums.has_moments != 1 ||
        report->first_item < 0 || report->items < 0 ||
        report->items > AD_MAX_ITEMS - report->first_item)
        return false;
    uint64_t columns = 0;
    for (size_t p = 0; p < head->sums.port_count; p++)
        columns += head->sums.summed[p] ? head->sums.widths[p] : 0;
    if (columns != head->sums.columns || summary->subtrees.count % ad_subtree_length(head))
        return false;
    double end = (double)report->first_item;
    for (size_t at = 0; at < summary->subtrees.count; at += ad_subtree_length(head)) {
        const double *subtree = summary->subtrees.items + at;
        if (subtree[AD_SUBTREE_FIRST] != end || !(floor(subtree[AD_SUBTREE_END]) >= end + 1))
            return false;
        end = floor(subtree[AD_SUBTREE_END]);
    }
    return end == (double)(report->first_item + report->items);
}

static ad_status unpack(const char *bytes, size_t size, ad_summary *summary)
{
    if (size >= sizeof summary->head && size % sizeof(double) == 0) {
        memcpy(&summary->head, bytes, sizeof summary->head);
        summary->subtrees.count = (size - sizeof summary->head) / sizeof(double);
    }
    if (summary->head.format == FORMAT) {
        if (!ad_vector_reserve(&summary->subtrees, summary->subtrees.count + 1))
            return ad_fail_memory();
        memcpy(summary->subtrees.items, bytes + sizeof summary->head, size - sizeof summary->head);
        if (is_consistent(summary))
            return AD_OK;
    }
    return ad_fail(AD_ERROR_ARGUMENT, "the bytes are not a summary; pass all that ad_summary_pack "
                                      "wrote, with this version of the library");
}

/* Checks that `next` is of the same batch as `head`, and begins where that ends. */
static ad_status check_continues(const ad_summary_head *head, const ad_summary_head *next)
{
    if (head->grain != next->grain || head->seed != next->seed ||
        memcmp(&head->sums, &next->sums, sizeof head->sums) != 0)
        return ad_fail(AD_ERROR_SHAPE, "the summaries are of different batches; run every part "
                                       "with the same function, seed, and ranks of views");
    const int64_t end = head->report.first_item + head->report.items;
    if (!head->report.items || !next->report.items)
        return AD_OK;
    if (next->report.first_item != end)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the summary ends before item %" PRId64 ", but the next begins at %" PRId64
                       "; merge the parts in order, and leave none out",
                       end, next->report.first_item);
    if (end % head->grain)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the parts meet at item %" PRId64 ", which would change the sums' last "
                       "bits; cut the batch at multiples of %" PRId64,
                       end, head->grain);
    return AD_OK;
}

static ad_status append(ad_summary *summary, const ad_summary *next)
{
    if (!next->head.grain)
        return AD_OK;
    if (summary->head.grain)
        AD_TRY(check_continues(&summary->head, &next->head));
    if (!ad_vector_reserve(&summary->subtrees, summary->subtrees.count + next->subtrees.count + 1))
        return ad_fail_memory();
    if (summary->subtrees.count) {
        ad_report_add(&summary->head.report, &next->head.report);
        summary->head.failed_checks |= next->head.failed_checks;
    } else {
        summary->head = next->head;
    }
    for (size_t at = 0; at < next->subtrees.count; at += ad_subtree_length(&next->head))
        ad_sum_tree_push(summary, next->subtrees.items + at);
    return AD_OK;
}

ad_status ad_summary_merge(ad_summary *summary, const void *bytes, size_t size)
{
    AD_HOLD_TRAPS;
    if (!summary || !bytes)
        return ad_fail_null("the summary and the bytes");
    ad_summary next = {0};
    ad_status status = unpack(bytes, size, &next);
    if (status == AD_OK)
        status = append(summary, &next);
    free(next.subtrees.items);
    return status;
}
