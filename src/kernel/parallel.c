/* ad_parallel_for and ad_parallel_reduce: checks their arguments, and hands them to ad_loop_run. */
#include "base/fpu.h"
#include "kernel/geometry.h"
#include "kernel/loop.h"
#include "kernel/reverse/extremes.h"
#include "kernel/trace/trace.h"
#include "view/state/track.h"

#include <inttypes.h>
#include <math.h>

/* Indices are computed in doubles. This leaves room below 2^53 for arithmetic on them. */
#define MAX_INDEX (INT64_C(1) << 48)

static ad_status check_loop(const ad_range *box, size_t rank, const ad_loop_options *options,
                            int *threads)
{
    if (rank > AD_MAX_RANK)
        return ad_fail(AD_ERROR_LIMIT, "a box has at most %d ranges, not %zu", AD_MAX_RANK, rank);
    if (rank && !box)
        return ad_fail(AD_ERROR_ARGUMENT, "the box is NULL; make it with AD_BOX");
    ad_box all;
    for (size_t d = 0; d < AD_MAX_RANK; d++) {
        const ad_range range = d < rank ? box[d] : (ad_range){0, 1};
        all.along[d] = range;
        if (AD_MIN(range.begin, range.end) < -MAX_INDEX ||
            AD_MAX(range.begin, range.end) > MAX_INDEX)
            return ad_fail(AD_ERROR_LIMIT,
                           "range %zu, from %" PRId64 " to %" PRId64 ", passes the limit of 2^48",
                           d, range.begin, range.end);
    }
    if (ad_box_size(&all) > MAX_INDEX)
        return ad_fail(AD_ERROR_LIMIT, "the box has more items than the limit of 2^48");
    *threads = options ? options->threads : 0;
    if (*threads < 0)
        return ad_fail(AD_ERROR_ARGUMENT, "%d threads; ask for 1 or more, or 0 for the default",
                       *threads);
    return AD_OK;
}

/* The body of ad_parallel_for, which is run as that of a loop with no reductions. */
typedef struct plain_body {
    ad_loop_function body;
    void *user;
} plain_body;

static void without_terms(const ad_real *index, ad_real *terms, void *context)
{
    const plain_body *plain = context;
    (void)terms;
    plain->body(index, plain->user);
}

ad_status ad_parallel_for(const ad_range *box, size_t rank, ad_loop_function body, void *user,
                          const ad_loop_options *options)
{
    ad_loop loop = {.box = box,
                    .rank = rank,
                    .body = without_terms,
                    .user = &(plain_body){.body = body, .user = user}};
    const ad_status status =
        body ? check_loop(box, rank, options, &loop.threads) : ad_fail_null("body");
    return ad_tape_keep_error(status == AD_OK ? ad_loop_run(&loop, NULL) : status);
}

/* Checks the reductions, and runs the loop with them. */
static ad_status reduce(ad_loop *loop, const ad_reduction *reductions, ad_real *results)
{
    AD_HOLD_TRAPS;
    if (!loop->body || (loop->count && (!reductions || !results)))
        return ad_fail(AD_ERROR_ARGUMENT,
                       "the body, the reductions and the results must not be NULL");
    if (loop->count > AD_MAX_REDUCTIONS)
        return ad_fail(AD_ERROR_LIMIT,
                       "%zu reductions are more than the limit of %d; add into a view instead",
                       loop->count, AD_MAX_REDUCTIONS);
    ad_op ops[AD_MAX_REDUCTIONS];
    bool has_extremes = false, is_empty = false;
    for (size_t k = 0; k < loop->count; k++) {
        if ((unsigned)reductions[k] > AD_MAXIMUM)
            return ad_fail(AD_ERROR_ARGUMENT,
                           "reduction %zu is not AD_SUM, AD_MINIMUM or AD_MAXIMUM", k);
        ops[k] = (const ad_op[]){AD_OP_ADD, AD_OP_FMIN, AD_OP_FMAX}[reductions[k]];
        has_extremes |= reductions[k] != AD_SUM;
    }
    for (size_t d = 0; d < loop->rank; d++)
        is_empty |= loop->box[d].end <= loop->box[d].begin;
    ad_loop complete = *loop;
    ad_real totals[AD_MAX_REDUCTIONS];
    complete.reductions = ops;
    complete.closure = loop->closure_type ? &complete : NULL;
    if (has_extremes && !is_empty && ad_recording_is_open())
        AD_TRY(ad_loop_run_with_extremes(&complete, totals));
    else
        AD_TRY(ad_loop_run(&complete, totals));
    for (size_t k = 0; k < loop->count; k++)
        results[k] = is_empty && reductions[k] != AD_SUM
                         ? ad_const(reductions[k] == AD_MINIMUM ? INFINITY : -INFINITY)
                         : totals[k];
    return AD_OK;
}

ad_status ad_closure_reduce(const void *type, const ad_range *box, size_t rank,
                            ad_reduce_function body, void *user, const ad_reduction *reductions,
                            size_t count, const ad_loop_options *options, ad_real *results)
{
    ad_loop loop = {
        .box = box, .rank = rank, .body = body, .user = user, .count = count, .closure_type = type};
    ad_status status = check_loop(box, rank, options, &loop.threads);
    if (status == AD_OK)
        status = reduce(&loop, reductions, results);
    for (size_t k = 0; status != AD_OK && results && k < count; k++)
        results[k] = ad_record_failure(status, NAN);
    return ad_tape_keep_error(status);
}

ad_status ad_parallel_reduce(const ad_range *box, size_t rank, ad_reduce_function body, void *user,
                             const ad_reduction *reductions, size_t count,
                             const ad_loop_options *options, ad_real *results)
{
    return ad_closure_reduce(NULL, box, rank, body, user, reductions, count, options, results);
}
