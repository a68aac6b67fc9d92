/* Runs the two parallel loops of a scaled reduction (scaled.h), and its pullback: first for a
 * reduction over all elements, then for one along an axis. */
#include "library/array/scaled.h"

#include "base/error.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "kernel/reverse/steep.h"
#include "library/array/operands.h"
#include "library/array/operation.h"
#include "view/state/track.h"

#include <adtape/array.h>
#include <adtape/branch.h>
#include <adtape/ops.h>
#include <math.h>

/* Positions among the views of a walk (walk.h). The first two are also positions among the views of
 * the ad_operation. A reduction over all elements has only X, since its result and its sums are
 * scalars. */
enum {
    X,
    RESULT,
    LARGEST,
    TOTALS,
    X_ADJOINT = TOTALS + AD_SCALED_TOTALS
};

/* What the pullback needs besides x. */
typedef struct reduction {
    const ad_scaled_rule *rule;
    int axis;
    double marker;       /* the influence marker of kernel/reverse/steep.h if x is steep, else 0 */
    ad_scaled_sums sums; /* of a reduction over all elements */
    ad_view largest, totals[AD_SCALED_TOTALS]; /* of one along an axis; they are held */
} reduction;

static void reduction_release(void *user)
{
    reduction *reduced = user;
    ad_view_drop(&reduced->largest);
    for (size_t t = 0; t < AD_SCALED_TOTALS; t++)
        ad_view_drop(&reduced->totals[t]);
}

/* What the bodies of this file's loops are given. */
typedef struct loop_context {
    ad_walk walk;
    const reduction *reduced;
    ad_real seed;
} loop_context;

static double marker_for(const ad_view *x)
{
    return ad_view_is_steep(x) ? ad_influence_marker_of(x->spec.type).value : 0;
}

/* Returns what the element x adds to its adjoint. A slope of 0 gives 0 whatever the seed, or the
 * influence marker if x is steep. The slope is used as a truth value, because comparing it with a
 * number would mark the exp in it AD_BIT_EXACT, which is slow. */
static ad_real contribution(const reduction *reduced, ad_real seed, ad_real x,
                            const ad_scaled_sums *sums)
{
    const ad_real slope = reduced->rule->slope(x, sums);
    const ad_real otherwise =
        reduced->marker != 0 ? ad_select(seed, reduced->marker, 0) : ad_const(0);
    return ad_select(ad_and(seed, slope), ad_mul(seed, slope), otherwise);
}

static void find_largest(const ad_real *index, ad_real *terms, void *user)
{
    loop_context *all = user;
    terms[0] = all->reduced->rule->larger(ad_const(-INFINITY), ad_walk_load(&all->walk, X, index));
}

static void find_totals(const ad_real *index, ad_real *terms, void *user)
{
    loop_context *all = user;
    const reduction *reduced = all->reduced;
    reduced->rule->terms(ad_walk_load(&all->walk, X, index), reduced->sums.largest, terms);
}

/* Borrows the view's values, without adjoint or tangents. */
static ad_view passive_values(const ad_view *x)
{
    ad_view values = ad_view_plane_part(x, 0);
    values.spec.adjoint = false;
    return values;
}

/* Runs both loops over all of x. The largest element is only a scale, so it is a constant. */
static ad_status compute_sums(reduction *reduced, const ad_view *x)
{
    ad_scaled_sums *sums = &reduced->sums;
    loop_context all = {.reduced = reduced};
    ad_walk_plan(&all.walk, (ad_view[]){passive_values(x)}, 1, AD_NO_AXIS);
    {
        AD_PAUSE_RECORDING;
        AD_TRY(ad_parallel_reduce(all.walk.box, all.walk.rank, find_largest, &all,
                                  AD_REDUCTIONS(AD_MAXIMUM), NULL, &sums->largest));
    }
    ad_walk_plan(&all.walk, x, 1, AD_NO_AXIS);
    return ad_parallel_reduce(all.walk.box, all.walk.rank, find_totals, &all,
                              (ad_reduction[AD_SCALED_TOTALS]){AD_SUM, AD_SUM, AD_SUM, AD_SUM},
                              reduced->rule->totals, NULL, sums->totals);
}

static ad_status total_forward(ad_operation *operation)
{
    reduction *reduced = operation->spec.user;
    AD_TRY(compute_sums(reduced, &operation->views[X].values));
    operation->y[0] = ad_peek(reduced->rule->value(&reduced->sums));
    return AD_OK;
}

static void add_total_adjoint(const ad_real *index, void *user)
{
    loop_context *all = user;
    const reduction *reduced = all->reduced;
    const ad_real x = ad_walk_load(&all->walk, X, index);
    const size_t adjoint = 1; /* its position in this walk */
    ad_walk_add(&all->walk, adjoint, index, contribution(reduced, all->seed, x, &reduced->sums));
}

static ad_status total_pullback(ad_operation *operation)
{
    const ad_operation_view *x = &operation->views[X];
    loop_context all = {.reduced = operation->spec.user, .seed = ad_const(operation->y_adjoint[0])};
    ad_walk_plan(&all.walk, (ad_view[]){x->before, x->adjoint}, 2, AD_NO_AXIS);
    return ad_parallel_for(all.walk.box, all.walk.rank, add_total_adjoint, &all, NULL);
}

ad_status ad_scaled_total(const char *caller, const ad_scaled_rule *rule, ad_real *result,
                          ad_view *x)
{
    AD_HOLD_TRAPS;
    static const ad_operation_kind kind = {.forward = total_forward, .pullback = total_pullback};
    if (!result)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: result must not be NULL", caller);
    AD_TRY(ad_check_view(caller, x));
    reduction reduced = {.rule = rule, .marker = marker_for(x)};
    if (x->spec.tangents) {
        reduced.rule = rule->recorded;
        AD_TRY(compute_sums(&reduced, x));
        *result = reduced.rule->value(&reduced.sums);
        return ad_recording_is_open() ? ad_record_check() : AD_OK;
    }
    const ad_user_kernel_spec spec = {
        .name = caller, .user = &reduced, .user_bytes = sizeof reduced};
    return ad_operation_run(&kind, &spec, AD_USER_VIEWS({x, AD_READS | AD_SAVES_BEFORE}), NULL, 0,
                            result, 1);
}

static ad_scaled_sums load_sums(loop_context *along, const ad_real *index)
{
    ad_scaled_sums sums = {.largest = ad_walk_load(&along->walk, LARGEST, index)};
    for (size_t t = 0; t < along->reduced->rule->totals; t++)
        sums.totals[t] = ad_walk_load(&along->walk, TOTALS + t, index);
    return sums;
}

static void add_terms(const ad_real *index, void *user)
{
    loop_context *along = user;
    const ad_scaled_rule *rule = along->reduced->rule;
    const ad_real x = ad_walk_load(&along->walk, X, index);
    ad_real terms[AD_SCALED_TOTALS];
    rule->terms(x, ad_walk_load(&along->walk, LARGEST, index), terms);
    for (size_t t = 0; t < rule->totals; t++)
        ad_walk_add(&along->walk, TOTALS + t, index, terms[t]);
}

static void store_value(const ad_real *index, void *user)
{
    loop_context *along = user;
    const ad_scaled_sums sums = load_sums(along, index);
    ad_walk_store(&along->walk, RESULT, index, along->reduced->rule->value(&sums));
}

static void add_along_adjoint(const ad_real *index, void *user)
{
    loop_context *along = user;
    const ad_scaled_sums sums = load_sums(along, index);
    const ad_real x = ad_walk_load(&along->walk, X, index);
    ad_walk_add(&along->walk, X_ADJOINT, index,
                contribution(along->reduced, ad_walk_load(&along->walk, RESULT, index), x, &sums));
}

/* Runs the body over the elements of x, with the result and the sums broadcast along the axis. The
 * entries of `views` that stay all zeros have the stride 0 everywhere, so they do not affect how
 * the walk merges dimensions. */
static ad_status run_along(const reduction *reduced, ad_loop_function body, const ad_view *x,
                           const ad_view *result, const ad_view *x_adjoint)
{
    const int axis = reduced->axis;
    const int64_t extent = x->spec.extents[axis];
    ad_view views[X_ADJOINT + 1] = {[X] = *x,
                                    [RESULT] = ad_view_repeated(result, axis, extent),
                                    [LARGEST] = ad_view_repeated(&reduced->largest, axis, extent)};
    if (x_adjoint)
        views[X_ADJOINT] = *x_adjoint;
    for (size_t t = 0; t < reduced->rule->totals; t++)
        views[TOTALS + t] = ad_view_repeated(&reduced->totals[t], axis, extent);
    loop_context along = {.reduced = reduced};
    ad_walk_plan(&along.walk, views, AD_LENGTH(views), AD_NO_AXIS);
    return ad_parallel_for(along.walk.box, along.walk.rank, body, &along, NULL);
}

/* Runs both loops along the axis, and stores the results. */
static ad_status reduce_along(reduction *reduced, const ad_view *x, const ad_view *result)
{
    AD_TRY(ad_blocks_reduce_all((ad_view[]){passive_values(x)}, reduced->axis,
                                reduced->rule->larger, -INFINITY, &reduced->largest));
    reduced->largest = ad_view_first_slice(&reduced->largest, reduced->axis);
    ad_view_spec totals = reduced->largest.spec;
    totals.tangents = x->spec.tangents;
    totals.adjoint = x->spec.adjoint && ad_recording_is_open();
    for (size_t t = 0; t < reduced->rule->totals; t++) {
        AD_TRY(
            (totals.adjoint ? ad_view_scratch : ad_view_temporary)(&totals, &reduced->totals[t]));
        AD_TRY(ad_view_fill(&reduced->totals[t], 0));
    }
    AD_TRY(run_along(reduced, add_terms, x, result, NULL));
    const ad_view once = ad_view_repeated(result, reduced->axis, 1);
    return run_along(reduced, store_value, &once, result, NULL);
}

static ad_status along_forward(ad_operation *operation)
{
    const ad_operation_view *views = operation->views;
    return reduce_along(operation->spec.user, &views[X].values, &views[RESULT].values);
}

static ad_status along_pullback(ad_operation *operation)
{
    const ad_operation_view *views = operation->views;
    return run_along(operation->spec.user, add_along_adjoint, &views[X].before,
                     &views[RESULT].adjoint, &views[X].adjoint);
}

ad_status ad_scaled_along(const char *caller, const ad_scaled_rule *rule, ad_view *destination,
                          ad_view *x, int axis)
{
    static const ad_operation_kind kind = {.forward = along_forward, .pullback = along_pullback};
    AD_TRY(ad_check_reduction(caller, destination, x, axis));
    AD_SCOPED_VIEW source = {0};
    AD_TRY(ad_view_unaliased(x, destination, &source));
    reduction reduced = {.rule = rule, .axis = axis, .marker = marker_for(x)};
    if (x->spec.tangents || destination->spec.tangents) {
        reduced.rule = rule->recorded;
        ad_status status = ad_check_tangent_counts(caller, destination, x);
        if (status == AD_OK)
            status = reduce_along(&reduced, &source, destination);
        if (status == AD_OK && rule->has_cone)
            ad_view_set_steep(destination, true, false);
        reduction_release(&reduced);
        return status;
    }
    const ad_user_kernel_spec spec = {.name = caller,
                                      .user = &reduced,
                                      .user_bytes = sizeof reduced,
                                      .release = reduction_release};
    return ad_operation_run(
        &kind, &spec,
        AD_USER_VIEWS({&source, AD_READS | AD_SAVES_BEFORE}, {destination, AD_OVERWRITES}), NULL, 0,
        NULL, 0);
}
