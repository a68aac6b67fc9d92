/* The public loops. */
#include "base/fpu.h"
#include "kernel/geometry.h"
#include "kernel/loop.h"
#include "kernel/trace/trace.h"
#include "tape/tangent/table.h"
#include "view/state/track.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <adtape/rules.h>
#include <inttypes.h>
#include <math.h>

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
        const ad_range range = all.along[d] = d < rank ? box[d] : (ad_range){0, 1};
        if (AD_MIN(range.begin, range.end) < -MAX_INDEX ||
            AD_MAX(range.begin, range.end) > MAX_INDEX)
            return ad_fail(AD_ERROR_LIMIT,
                           "range %zu, from %" PRId64 " to %" PRId64 ", passes the limit of 2^48",
                           d, range.begin, range.end);
    }
    if (ad_box_size(&all) > MAX_INDEX)
        return ad_fail(AD_ERROR_LIMIT, "the box has more items than the limit of 2^48");
    if ((*threads = options ? options->threads : 0) < 0)
        return ad_fail(AD_ERROR_ARGUMENT, "%d threads; ask for 1 or more, or 0 for the default",
                       *threads);
    return AD_OK;
}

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
    ad_loop loop = {box, rank, without_terms, .user = &(plain_body){body, user}};
    const ad_status status =
        body ? check_loop(box, rank, options, &loop.threads) : ad_fail_null("body");
    return ad_tape_keep_error(status == AD_OK ? ad_loop_run(&loop, NULL) : status);
}

/* To differentiate an extreme, its terms are stored, and the ties found among those
 * very bits. The view is made once the body has shown in which space it runs. */
typedef struct extremes {
    const ad_loop *loop;
    ad_view *terms[AD_MAX_REDUCTIONS];
    size_t current;
    double extreme;
} extremes;

static void from_corner(const ad_loop *loop, const ad_real *index, ad_real *at)
{
    for (size_t d = 0; d < loop->rank; d++)
        at[d] = ad_sub(index[d], loop->box[d].begin);
}

static void keep_terms(const ad_real *index, ad_real *terms, void *context)
{
    extremes *e = context;
    const ad_loop *loop = e->loop;
    loop->body(index, terms, loop->user);
    ad_view_spec spec = {.rank = (int)loop->rank, .space = ad_trace_space(), .adjoint = true};
    ad_real at[AD_MAX_RANK];
    from_corner(loop, index, at);
    for (size_t d = 0; d < loop->rank; d++)
        spec.extents[d] = AD_MAX(loop->box[d].end - loop->box[d].begin, 0);
    for (size_t k = 0, derivatives; k < loop->count; k++) {
        ad_real tangents[AD_MAX_TANGENTS];
        if (loop->reductions[k] == AD_OP_ADD ||
            ad_tape_keep_error(ad_tangents_of(terms[k], tangents, &derivatives)) != AD_OK)
            continue;
        spec.tangents = (int)derivatives;
        if (ad_tape_keep_error(ad_view_new(&spec, &e->terms[k])) == AD_OK)
            ad_store_at(e->terms[k], at, loop->rank, terms[k]);
    }
}

static void sum_ties(const ad_real *index, ad_real *sums, void *context)
{
    const extremes *e = context;
    ad_real at[AD_MAX_RANK];
    from_corner(e->loop, index, at);
    const ad_real term = ad_load_at(e->terms[e->current], at, e->loop->rank);
    sums[1] = ad_eq(term, e->extreme);
    sums[0] = ad_select(sums[1], term, 0);
}

static ad_status attach_ties(extremes *e, ad_real *result)
{
    ad_loop ties = *e->loop;
    ad_real sums[2];
    ties.body = sum_ties;
    ties.user = e;
    ties.closure_type = ties.closure = NULL;
    ties.reductions = (const ad_op[]){AD_OP_ADD, AD_OP_ADD};
    ties.count = 2;
    e->extreme = result->value_;
    AD_TRY(ad_loop_run(&ties, sums));
    *result = ad_rule(ad_const(e->extreme), sums, &(ad_real){1 / fmax(sums[1].value_, 1), 0}, 1);
    return ad_record_check();
}

static ad_status ad_loop_run_with_extremes(const ad_loop *loop, ad_real *results)
{
    extremes e = {.loop = loop};
    ad_loop keeping = *loop;
    keeping.body = keep_terms;
    keeping.user = &e;
    ad_status status = ad_loop_run(&keeping, results);
    for (; e.current < loop->count; e.current++) {
        if (status == AD_OK && e.terms[e.current])
            status = attach_ties(&e, &results[e.current]);
        ad_view_free(e.terms[e.current]);
    }
    return status;
}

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
    AD_TRY((has_extremes && !is_empty && ad_recording_is_open() ? ad_loop_run_with_extremes
                                                                : ad_loop_run)(&complete, totals));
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
    ad_loop loop = {box, rank, body, user, .count = count, .closure_type = type};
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
