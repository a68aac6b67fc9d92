/* Sums and dot products. The loops that make them are differentiated like any other. */
#include "array/operands.h"
#include "array/walk.h"
#include "rules/apply.h"
#include "tape/tape.h"

#include <adtape/array.h>
#include <adtape/ops.h>

/* The walk's first views are the factors. */
static ad_real term(ad_walk *walk, size_t factors, const ad_real *index)
{
    const ad_real x = ad_walk_load(walk, 0, index);
    return factors == 1 ? x : ad_mul(x, ad_walk_load(walk, 1, index));
}

static void total_item(const ad_real *index, ad_real *terms, void *user)
{
    ad_walk *walk = user;
    terms[0] = term(walk, walk->count, index);
}

static ad_status total(const char *caller, ad_real *result, const ad_view *x, const ad_view *y,
                       size_t factors)
{
    if (!result)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: result must not be NULL", caller);
    AD_TRY(ad_check_alike(caller, x, y, AD_NO_AXIS));
    ad_walk walk;
    ad_walk_plan(&walk, (ad_view[]){*x, *y}, factors, AD_NO_AXIS);
    return ad_parallel_reduce(walk.box, walk.rank, total_item, &walk, AD_REDUCTIONS(AD_SUM), NULL,
                              result);
}

ad_status ad_view_sum(ad_view *x, ad_real *result)
{
    return ad_apply_finish(total(__func__, result, x, x, 1), result, 1);
}

ad_status ad_view_dot(ad_view *x, ad_view *y, ad_real *result)
{
    return ad_apply_finish(total(__func__, result, x, y, 2), result, 1);
}

static void along_item(const ad_real *index, void *user)
{
    ad_walk *walk = user;
    const size_t factors = walk->count - 1;
    ad_walk_add(walk, factors, index, term(walk, factors, index));
}

static ad_status along(const char *caller, ad_view *destination, const ad_view *x, const ad_view *y,
                       size_t factors, int axis)
{
    AD_TRY(ad_check_reduction(caller, destination, x, axis));
    AD_TRY(ad_check_alike(caller, x, y, AD_NO_AXIS));
    AD_SCOPED_VIEW first = {0};
    AD_SCOPED_VIEW second = {0};
    AD_TRY(ad_view_apart(x, destination, &first));
    if (factors == 2)
        AD_TRY(ad_view_apart(y, destination, &second));
    ad_view views[3] = {first, second};
    views[factors] = ad_view_repeated(destination, axis, x->spec.extents[axis]);
    ad_walk walk;
    ad_walk_plan(&walk, views, factors + 1, AD_NO_AXIS);
    AD_TRY(ad_view_fill(destination, 0));
    return ad_parallel_for(walk.box, walk.rank, along_item, &walk, NULL);
}

ad_status ad_view_sum_along(ad_view *destination, ad_view *x, int axis)
{
    return ad_tape_keep(along(__func__, destination, x, x, 1, axis));
}

ad_status ad_view_dot_along(ad_view *destination, ad_view *x, ad_view *y, int axis)
{
    return ad_tape_keep(along(__func__, destination, x, y, 2, axis));
}
