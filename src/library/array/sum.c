/* Sums and dot products of views, over all elements or along an axis. They are made of parallel
 * loops, and differentiated as any loop is. A sum has one factor in each term, a dot product
 * two. */
#include "base/fpu.h"
#include "kernel/integers.h"
#include "library/array/operands.h"
#include "library/array/walk.h"
#include "tape/rules/call.h"
#include "tape/tape.h"

#include <adtape/array.h>
#include <adtape/ops.h>

/* Returns the item's term: the product of its elements in the walk's first `factors` views. */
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

/* A sum of integers may pass 2^53 on the way to a small total. So each term is cut into its upper
 * and lower bits, whose two sums are exact. The rounding error of a product joins the lower sum. */
static void integer_total_item(const ad_real *index, ad_real *terms, void *user)
{
    ad_walk *walk = user;
    const ad_real x = term(walk, walk->count, index);
    terms[0] = ad_mul(ad_trunc(ad_mul(x, 1 / AD_INTEGER_SPLIT)), AD_INTEGER_SPLIT);
    terms[1] = ad_sub(x, terms[0]);
    if (walk->count == 2)
        terms[1] = ad_add(terms[1], ad_fma(ad_walk_load(walk, 0, index),
                                           ad_walk_load(walk, 1, index), ad_neg(x)));
}

static ad_status integer_total(ad_walk *walk, ad_real *result)
{
    AD_HOLD_TRAPS;
    ad_real parts[2];
    AD_TRY(ad_parallel_reduce(walk->box, walk->rank, integer_total_item, walk,
                              AD_REDUCTIONS(AD_SUM, AD_SUM), NULL, parts));
    *result = ad_add(parts[0], parts[1]);
    /* A sum that had to be rounded is refused. A dot product often passes 2^53, as a sum of squares
     * does, so it gets the nearest double. */
    const bool rounded = result->value_ - parts[0].value_ != parts[1].value_;
    return rounded && walk->count == 1 ? ad_fail_integer_rounded() : AD_OK;
}

/* Whether a sum of integers could reach 2^53. Fewer than 2^22 terms of 31 bits cannot. */
static bool may_pass_exact_range(const ad_view *x, size_t factors)
{
    return factors == 2 || x->spec.type == AD_INT64 || ad_view_size(x) >= INT64_C(1) << 22;
}

static ad_status total(const char *caller, ad_real *result, const ad_view *x, const ad_view *y,
                       size_t factors)
{
    if (!result)
        return ad_fail(AD_ERROR_ARGUMENT, "%s: result must not be NULL", caller);
    AD_TRY(ad_check_alike(caller, x, y, AD_NO_AXIS));
    ad_walk walk;
    ad_walk_plan(&walk, (ad_view[]){*x, *y}, factors, AD_NO_AXIS);
    if (ad_holds_integers(x) && ad_holds_integers(y) && may_pass_exact_range(x, factors))
        return integer_total(&walk, result);
    return ad_parallel_reduce(walk.box, walk.rank, total_item, &walk, AD_REDUCTIONS(AD_SUM), NULL,
                              result);
}

ad_status ad_view_sum(ad_view *x, ad_real *result)
{
    return ad_call_finish(total(__func__, result, x, x, 1), result, 1);
}

ad_status ad_view_dot(ad_view *x, ad_view *y, ad_real *result)
{
    return ad_call_finish(total(__func__, result, x, y, 2), result, 1);
}

static void along_item(const ad_real *index, void *user)
{
    ad_walk *walk = user;
    const size_t factors = walk->count - 1;
    ad_walk_add(walk, factors, index, term(walk, factors, index));
}

/* Zeroes the destination, broadcasts it along the axis, and lets each item add its term. */
static ad_status along(const char *caller, ad_view *destination, const ad_view *x, const ad_view *y,
                       size_t factors, int axis)
{
    AD_TRY(ad_check_reduction(caller, destination, x, axis));
    AD_TRY(ad_check_alike(caller, x, y, AD_NO_AXIS));
    AD_SCOPED_VIEW first = {0};
    AD_SCOPED_VIEW second = {0};
    AD_TRY(ad_view_unaliased(x, destination, &first));
    if (factors == 2)
        AD_TRY(ad_view_unaliased(y, destination, &second));
    ad_view views[3] = {first, second};
    views[factors] = ad_view_repeated(destination, axis, x->spec.extents[axis]);
    ad_walk walk;
    ad_walk_plan(&walk, views, factors + 1, AD_NO_AXIS);
    AD_TRY(ad_view_fill(destination, 0));
    return ad_parallel_for(walk.box, walk.rank, along_item, &walk, NULL);
}

ad_status ad_view_sum_along(ad_view *destination, ad_view *x, int axis)
{
    return ad_tape_keep_error(along(__func__, destination, x, x, 1, axis));
}

ad_status ad_view_dot_along(ad_view *destination, ad_view *x, ad_view *y, int axis)
{
    return ad_tape_keep_error(along(__func__, destination, x, y, 2, axis));
}
