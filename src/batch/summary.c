/* What users do with a summary. */
#include "base/fpu.h"
#include "batch/binding.h"
#include "batch/sum_tree.h"
#include "view/state/track.h"

#include <inttypes.h>
#include <string.h>

/* "adsums", and a number that changes with the layout or with the order of any sum. */
#define FORMAT UINT64_C(0x616473756d730001)

ad_status ad_summary_new(ad_summary **summary)
{
    if (!summary)
        return ad_fail_null("summary");
    return (*summary = calloc(1, sizeof **summary)) ? AD_OK : ad_fail_memory();
}

void ad_summary_free(ad_summary *summary)
{
    if (summary)
        free(summary->subtrees.items);
    free(summary);
}

void ad_summary_clear(ad_summary *summary)
{
    if (!summary)
        return;
    summary->head = (ad_summary_head){0};
    summary->subtrees.count = 0;
}

static ad_status check_filled(const ad_summary *summary)
{
    if (!summary)
        return ad_fail(AD_ERROR_ARGUMENT, "the summary is NULL; make one with ad_summary_new");
    if (!summary->head.grain)
        return ad_fail(AD_ERROR_STATE, "the summary is empty; put it in the options of a batch, "
                                       "and check that the batch succeeds");
    return AD_OK;
}

static ad_status write_statistics(const ad_summary *summary, bool of_result, size_t index,
                                  double *means, double *errors)
{
    AD_TRY(check_filled(summary));
    const ad_sum_layout *sums = &summary->head.sums;
    const size_t count = of_result ? sums->port_count - sums->argument_count : sums->argument_count;
    const size_t port = of_result ? sums->argument_count + index : index;
    if (index >= count)
        return ad_fail(AD_ERROR_ARGUMENT, "there is no %s %zu; the batch had %zu, counted from 0",
                       of_result ? "result" : "argument", index, count);
    if (!sums->summed[port])
        return ad_fail(AD_ERROR_ARGUMENT,
                       of_result ? "result %zu was not summed; give it a view of rank 1"
                                 : "the adjoint of argument %zu was not summed; give it a view of "
                                   "rank 1 with an adjoint, and ask for the gradient",
                       index);
    AD_SCOPED double *row = ad_sum_tree_total(summary);
    if (!row)
        return ad_fail_memory();
    bool finite = true;
    for (size_t c = 0, start = ad_sums_start(sums, port); c < sums->widths[port]; c++) {
        const ad_moments x = ad_sums_moments(sums, row, start + c);
        if (means)
            means[c] = x.count > 0 ? x.sum / x.count : NAN;
        if (errors)
            errors[c] = x.count > 1 ? sqrt(x.m2 / (x.count - 1) / x.count) : NAN;
        finite &= isfinite(x.sum) && (!errors || isfinite(x.m2));
    }
    return finite || summary->head.report.nonfinite ? AD_OK : ad_fail_overflow();
}

ad_status ad_summary_result(const ad_summary *summary, size_t result, double *means, double *errors)
{
    AD_HOLD_TRAPS;
    return write_statistics(summary, true, result, means, errors);
}

ad_status ad_summary_adjoint(const ad_summary *summary, size_t argument, double *means,
                             double *errors)
{
    AD_HOLD_TRAPS;
    return write_statistics(summary, false, argument, means, errors);
}

static ad_status open_output(const ad_sum_layout *sums, size_t port, ad_view *const *list,
                             ad_view *output)
{
    const bool is_result = port >= sums->argument_count;
    const size_t index = is_result ? port - sums->argument_count : port;
    const ad_view *view = list ? list[index] : NULL;
    if (!view || view->spec.rank != 1 || view->spec.extents[0] != sums->widths[port] ||
        (view->spec.type != AD_FLOAT64 && view->spec.type != AD_FLOAT32) ||
        (!is_result && !view->spec.adjoint))
        return ad_fail(view ? AD_ERROR_SHAPE : AD_ERROR_ARGUMENT,
                       "%s %zu must be a floating view with the extents (%u)%s, as in the batch",
                       is_result ? "result" : "argument", index, sums->widths[port],
                       is_result ? "" : " and an adjoint");
    AD_TRY(ad_refuse_view_tangents(view, "a batch"));
    if (!is_result)
        AD_TRY(ad_view_materialise_adjoint(view));
    *output = is_result ? *view : ad_view_adjoint_part(view);
    AD_TRY(ad_refuse_tracked_view(view, "a batch"));
    AD_TRY(ad_refuse_tracked_view(output, "a batch"));
    return ad_view_will_write(output);
}

/* The sums are as much a function of the arguments as those of the batch itself. */
static ad_status detach(const ad_view *result, const ad_sum_layout *sums, ad_view *const *arguments)
{
    ad_view given[AD_MAX_ARGUMENTS];
    size_t count = 0;
    bool has_gradient = false;
    for (size_t a = 0; arguments && a < sums->argument_count; a++) {
        has_gradient |= sums->summed[a];
        if (!arguments[a])
            continue;
        given[count++] = *arguments[a];
        if (arguments[a]->spec.adjoint)
            AD_TRY(ad_refuse_tracked_view(arguments[a], "a batch"));
    }
    return ad_track_detached_result(result, given, count, has_gradient);
}

static ad_status write_sums(const ad_summary *summary, ad_view *const *arguments,
                            size_t argument_count, ad_view *const *results, size_t result_count)
{
    AD_TRY(check_filled(summary));
    const ad_sum_layout *sums = &summary->head.sums;
    if (argument_count != sums->argument_count || result_count != sums->port_count - argument_count)
        return ad_fail(AD_ERROR_SHAPE,
                       "%zu argument and %zu result views were given, but the batch had %u and %u",
                       argument_count, result_count, sums->argument_count,
                       sums->port_count - sums->argument_count);
    ad_view outputs[2 * AD_MAX_ARGUMENTS];
    const ad_view *list[2 * AD_MAX_ARGUMENTS];
    for (size_t p = 0; p < sums->port_count; p++) {
        list[p] = &outputs[p];
        if (!sums->summed[p])
            continue;
        AD_TRY(open_output(sums, p, p < argument_count ? arguments : results, &outputs[p]));
        for (size_t other = 0; other < p; other++)
            if (sums->summed[other] && ad_views_overlap(&outputs[other], &outputs[p]))
                return ad_fail(AD_ERROR_ARGUMENT,
                               "two of the sums overlap; give each output memory of its own");
    }
    for (size_t r = 0; r < result_count; r++)
        if (sums->summed[argument_count + r])
            AD_TRY(detach(results[r], sums, arguments));
    return ad_sum_tree_write(summary, list);
}

ad_status ad_summary_sums(const ad_summary *summary, ad_view *const *arguments,
                          size_t argument_count, ad_view *const *results, size_t result_count)
{
    AD_HOLD_TRAPS;
    return ad_tape_keep_error(
        write_sums(summary, arguments, argument_count, results, result_count));
}

ad_status ad_summary_report(const ad_summary *summary, ad_batch_report *report)
{
    if (!summary || !report)
        return ad_fail_null("the summary and the report");
    *report = summary->head.report;
    return AD_OK;
}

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

/* Whether the other functions can rely on it. */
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
    if (summary->subtrees.count)
        ad_report_add(&summary->head.report, &next->head.report);
    else
        summary->head = next->head;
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
