/* The Euclidean norm and logsumexp of a view, as rules for scaled.h.
 *
 * Each has two rules. The plain one has a hand-written partial derivative. The `recorded` one
 * serves views with tangents, and is differentiated twice. Where one element is far larger than the
 * rest, its second derivative is tiny, and the plain formulas would give it as a difference of
 * large terms. So the recorded rules also sum the largest element and the others separately, and
 * take their derivatives from a formula in those two sums. */
#include "library/array/scaled.h"
#include "tape/rules/call.h"
#include "tape/tape.h"

#include <adtape/array.h>
#include <adtape/branch.h>
#include <adtape/ops.h>
#include <adtape/rules.h>
#include <math.h>

/* Returns the value of `plain`. Its derivatives are those of `accurate` where a single element is
 * the largest, and its own elsewhere. */
static ad_real with_slopes_of(ad_real plain, ad_real one_is_largest, ad_real accurate)
{
    const ad_real chosen = ad_select(one_is_largest, accurate, plain);
    return ad_rule(plain, &chosen, &(ad_real){1, 0}, 1);
}

/* The sums of the norm, all of scaled elements. Only the recorded rule forms the last two. */
enum {
    SQUARES,
    LARGEST_SIZES, /* the magnitudes of the largest elements */
    OTHER_SQUARES  /* the squares of the others */
};

static ad_real larger_magnitude(ad_real so_far, ad_real x)
{
    return ad_fmax(so_far, ad_fabs(x));
}

/* Returns a factor for the elements that keeps their squares from overflowing or underflowing. */
static ad_real norm_scale(ad_real largest)
{
    return ad_select(ad_gt(largest, AD_NORM_LARGE), 1 / AD_NORM_SCALE,
                     ad_select(ad_lt(largest, AD_NORM_SMALL), AD_NORM_SCALE, 1));
}

static void norm_terms(ad_real x, ad_real largest, ad_real *terms)
{
    const ad_real scaled = ad_mul(x, norm_scale(largest));
    terms[SQUARES] = ad_mul(scaled, scaled);
}

static ad_real norm_value(const ad_scaled_sums *sums)
{
    return ad_div(ad_sqrt(sums->totals[SQUARES]), norm_scale(sums->largest));
}

static ad_real norm_slope(ad_real x, const ad_scaled_sums *sums)
{
    const ad_real root = ad_sqrt(sums->totals[SQUARES]);
    return ad_select(ad_eq(root, 0), 0, ad_div(ad_mul(x, norm_scale(sums->largest)), root));
}

static void recorded_norm_terms(ad_real x, ad_real largest, ad_real *terms)
{
    norm_terms(x, largest, terms);
    const ad_real size = ad_fabs(x), tied = ad_eq(size, largest);
    terms[LARGEST_SIZES] = ad_select(tied, ad_mul(size, norm_scale(largest)), 0);
    terms[OTHER_SQUARES] = ad_select(tied, 0, terms[SQUARES]);
}

/* The derivatives are those of largest * sqrt(1 + other squares / largest^2). */
static ad_real recorded_norm_value(const ad_scaled_sums *sums)
{
    const ad_real size = sums->totals[LARGEST_SIZES], scale = norm_scale(sums->largest);
    const ad_real ratio = ad_div(ad_div(sums->totals[OTHER_SQUARES], size), size);
    const ad_real alone = ad_and(ad_eq(size, ad_mul(sums->largest, scale)),
                                 ad_and(ad_gt(size, 0), ad_lt(size, INFINITY)));
    return with_slopes_of(norm_value(sums), alone,
                          ad_div(ad_mul(size, ad_sqrt(ad_add(1, ratio))), scale));
}

static const ad_scaled_rule recorded_norm = {.larger = larger_magnitude,
                                             .totals = 3,
                                             .terms = recorded_norm_terms,
                                             .value = recorded_norm_value};

static const ad_scaled_rule norm = {.larger = larger_magnitude,
                                    .totals = 1,
                                    .terms = norm_terms,
                                    .value = norm_value,
                                    .slope = norm_slope,
                                    .has_cone = true,
                                    .recorded = &recorded_norm};

ad_status ad_view_norm(ad_view *x, ad_real *result)
{
    return ad_call_finish(ad_scaled_total(__func__, &norm, result, x), result, 1);
}

ad_status ad_view_norm_along(ad_view *destination, ad_view *x, int axis)
{
    return ad_tape_keep_error(ad_scaled_along(__func__, &norm, destination, x, axis));
}

/* The sums of logsumexp. Only the recorded rule forms the last two. The term of a largest element
 * is exactly 1; those are counted separately, so that small terms are not lost beside them. */
enum {
    TIES,       /* how many elements equal the largest */
    REST,       /* the sum of exp(x - largest) over the others */
    TIED_GAPS,  /* 0, with the slopes of the largest elements */
    OTHER_TERMS /* REST, without the slopes of the largest elements */
};

/* Returns x - largest. At a tie it is 0, even between infinities, and still has the slope 1. */
static ad_real gap_to(ad_real x, ad_real largest)
{
    const ad_real gap = ad_select(ad_eq(x, largest), 0, ad_sub(x, largest));
    return ad_rule(gap, &x, &(ad_real){1, 0}, 1);
}

static void logsumexp_terms(ad_real x, ad_real largest, ad_real *terms)
{
    terms[TIES] = ad_eq(x, largest);
    /* A tie adds 0 to the rest, but with its slope. */
    terms[REST] = ad_sub(ad_exp(gap_to(x, largest)), terms[TIES]);
}

/* Returns the sum of all terms minus 1, for log1p. */
static ad_real excess(const ad_scaled_sums *sums)
{
    return ad_add(ad_sub(sums->totals[TIES], 1), sums->totals[REST]);
}

static ad_real logsumexp_value(const ad_scaled_sums *sums)
{
    return ad_add(sums->largest, ad_log1p(excess(sums)));
}

static ad_real logsumexp_slope(ad_real x, const ad_scaled_sums *sums)
{
    const ad_real largest = sums->largest;
    const ad_real term = ad_select(ad_eq(x, largest), 1, ad_exp(ad_sub(x, largest)));
    return ad_div(term, ad_add(1, excess(sums)));
}

static void recorded_logsumexp_terms(ad_real x, ad_real largest, ad_real *terms)
{
    logsumexp_terms(x, largest, terms);
    terms[TIED_GAPS] = ad_select(terms[TIES], gap_to(x, largest), 0);
    terms[OTHER_TERMS] = ad_select(terms[TIES], 0, terms[REST]);
}

static ad_real recorded_logsumexp_value(const ad_scaled_sums *sums)
{
    const ad_real gap = sums->totals[TIED_GAPS];
    const ad_real others = ad_mul(sums->totals[OTHER_TERMS], ad_exp(ad_neg(gap)));
    return with_slopes_of(logsumexp_value(sums), ad_eq(sums->totals[TIES], 1),
                          ad_add(gap, ad_log1p(others)));
}

static const ad_scaled_rule recorded_logsumexp = {.larger = ad_fmax,
                                                  .totals = 4,
                                                  .terms = recorded_logsumexp_terms,
                                                  .value = recorded_logsumexp_value};

static const ad_scaled_rule logsumexp = {.larger = ad_fmax,
                                         .totals = 2,
                                         .terms = logsumexp_terms,
                                         .value = logsumexp_value,
                                         .slope = logsumexp_slope,
                                         .recorded = &recorded_logsumexp};

ad_status ad_view_logsumexp(ad_view *x, ad_real *result)
{
    return ad_call_finish(ad_scaled_total(__func__, &logsumexp, result, x), result, 1);
}

ad_status ad_view_logsumexp_along(ad_view *destination, ad_view *x, int axis)
{
    return ad_tape_keep_error(ad_scaled_along(__func__, &logsumexp, destination, x, axis));
}
