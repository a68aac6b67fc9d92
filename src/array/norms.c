/* The formulas of the Euclidean norm and of logsumexp. */
#include "array/scaled.h"
#include "rules/apply.h"
#include "tape/tape.h"

#include <adtape/array.h>
#include <adtape/branch.h>
#include <adtape/ops.h>
#include <adtape/rules.h>

static ad_real larger_magnitude(ad_real so_far, ad_real x)
{
    return ad_fmax(so_far, ad_fabs(x));
}

static ad_real norm_scale(ad_real largest)
{
    return ad_select(ad_gt(largest, AD_NORM_LARGE), 1 / AD_NORM_SCALE,
                     ad_select(ad_lt(largest, AD_NORM_SMALL), AD_NORM_SCALE, 1));
}

static void norm_terms(ad_real x, ad_real largest, ad_real *terms)
{
    const ad_real scaled = ad_mul(x, norm_scale(largest));
    terms[0] = ad_mul(scaled, scaled);
}

static ad_real norm_value(const ad_summary *summary)
{
    return ad_div(ad_sqrt(summary->totals[0]), norm_scale(summary->largest));
}

static ad_real norm_slope(ad_real x, const ad_summary *summary)
{
    const ad_real root = ad_sqrt(summary->totals[0]);
    return ad_select(ad_eq(root, 0), 0, ad_div(ad_mul(x, norm_scale(summary->largest)), root));
}

static const ad_scaled_rule norm = {larger_magnitude, 1, norm_terms, norm_value, norm_slope};

ad_status ad_view_norm(ad_view *x, ad_real *result)
{
    return ad_apply_finish(ad_scaled_total(__func__, &norm, result, x), result, 1);
}

ad_status ad_view_norm_along(ad_view *destination, ad_view *x, int axis)
{
    return ad_tape_keep(ad_scaled_along(__func__, &norm, destination, x, axis));
}

/* The largest terms are exactly 1. Counted apart, they do not absorb the others. */
enum {
    TIES,
    REST
};

static void logsumexp_terms(ad_real x, ad_real largest, ad_real *terms)
{
    terms[TIES] = ad_eq(x, largest);
    /* A tie adds 0 to the rest, but with its slope. Between infinities the rule supplies that. */
    const ad_real gap = ad_select(terms[TIES], 0, ad_sub(x, largest));
    terms[REST] = ad_sub(ad_exp(ad_rule(gap, &x, &(ad_real){1, 0}, 1)), terms[TIES]);
}

static ad_real excess(const ad_summary *summary)
{
    return ad_add(ad_sub(summary->totals[TIES], 1), summary->totals[REST]);
}

static ad_real logsumexp_value(const ad_summary *summary)
{
    return ad_add(summary->largest, ad_log1p(excess(summary)));
}

static ad_real logsumexp_slope(ad_real x, const ad_summary *summary)
{
    const ad_real largest = summary->largest;
    const ad_real term = ad_select(ad_eq(x, largest), 1, ad_exp(ad_sub(x, largest)));
    return ad_div(term, ad_add(1, excess(summary)));
}

static const ad_scaled_rule logsumexp = {ad_fmax, 2, logsumexp_terms, logsumexp_value,
                                         logsumexp_slope};

ad_status ad_view_logsumexp(ad_view *x, ad_real *result)
{
    return ad_apply_finish(ad_scaled_total(__func__, &logsumexp, result, x), result, 1);
}

ad_status ad_view_logsumexp_along(ad_view *destination, ad_view *x, int axis)
{
    return ad_tape_keep(ad_scaled_along(__func__, &logsumexp, destination, x, axis));
}
