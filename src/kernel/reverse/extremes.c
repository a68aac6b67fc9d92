/* Wraps a loop's body so that it stores the terms of its extremes, and runs the loops that sum
 * their ties. See extremes.h. */
#include "kernel/reverse/extremes.h"

#include "kernel/trace/trace.h"
#include "tape/record.h"
#include "tape/tangent/table.h"

#include <adtape/branch.h>
#include <adtape/ops.h>
#include <adtape/rules.h>
#include <math.h>

/* What the two bodies below are given. */
typedef struct extremes {
    const ad_loop *loop;
    ad_view *terms[AD_MAX_REDUCTIONS]; /* by reduction; NULL for a sum */
    size_t current;                    /* the reduction whose ties are being summed */
    double extreme;                    /* its value */
} extremes;

static void from_corner(const ad_loop *loop, const ad_real *index, ad_real *at)
{
    for (size_t d = 0; d < loop->rank; d++)
        at[d] = ad_sub(index[d], loop->box[d].begin);
}

/* Calls the user's body, and stores the terms of its extremes. Their views are made here, since
 * only the body's own views show in which memory space the loop runs. */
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

/* Gives the current extreme the derivatives of the mean of its ties. */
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

ad_status ad_loop_run_with_extremes(const ad_loop *loop, ad_real *results)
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
