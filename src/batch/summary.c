/* The public calls that make a summary (sum_tree.h) and read it: means, standard errors, sums and
 * counts. */
#include "base/fpu.h"
#include "batch/binding.h"
#include "batch/sum_tree.h"
#include "view/state/track.h"

#include <math.h>

ad_status ad_summary_new(ad_summary **summary)
{
    if (!summary)
        return ad_fail_null("summary");
    *summary = calloc(1, sizeof **summary);
    return *summary ? AD_OK : ad_fail_memory();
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

/* Finds the means and standard errors of a result, or of an argument's adjoint. */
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

/* Checks the user's view for a summed port, and prepares to write it. `list` is the arguments or
 * the results. *output is the result itself, or the argument's adjoint. */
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

/* Tells an open recording that the result depends on the arguments, as the batch itself would have
 * (ad_batch_detach). */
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
