/* Choosing between alternatives, in a way that a replay can follow or check. */
#ifndef ADTAPE_BRANCH_H
#define ADTAPE_BRANCH_H

#include <adtape/real.h>

/* Active comparisons and logic: 1 where true and 0 where false, with derivative 0.
 * A replay recomputes them, so they need no guard. NaN compares as in C, so
 * ad_ne(x, x) tests for it. As a condition, all but 0 is true. */
AD_API_ ad_real ad_lt(ad_real a, ad_real b);
AD_API_ ad_real ad_le(ad_real a, ad_real b);
AD_API_ ad_real ad_gt(ad_real a, ad_real b);
AD_API_ ad_real ad_ge(ad_real a, ad_real b);
AD_API_ ad_real ad_eq(ad_real a, ad_real b);
AD_API_ ad_real ad_ne(ad_real a, ad_real b);
AD_API_ ad_real ad_and(ad_real a, ad_real b);
AD_API_ ad_real ad_or(ad_real a, ad_real b);
AD_API_ ad_real ad_not(ad_real a);
#define ad_lt(a, b) ad_lt(AD_REAL(a), AD_REAL(b))
#define ad_le(a, b) ad_le(AD_REAL(a), AD_REAL(b))
#define ad_gt(a, b) ad_gt(AD_REAL(a), AD_REAL(b))
#define ad_ge(a, b) ad_ge(AD_REAL(a), AD_REAL(b))
#define ad_eq(a, b) ad_eq(AD_REAL(a), AD_REAL(b))
#define ad_ne(a, b) ad_ne(AD_REAL(a), AD_REAL(b))
#define ad_and(a, b) ad_and(AD_REAL(a), AD_REAL(b))
#define ad_or(a, b) ad_or(AD_REAL(a), AD_REAL(b))
#define ad_not(a) ad_not(AD_REAL(a))

/* a where the condition holds, else b. A NaN or infinity on the unused side
 * reaches neither the value nor any derivative. */
AD_API_ ad_real ad_select(ad_real condition, ad_real a, ad_real b);
#define ad_select(condition, a, b) ad_select(AD_REAL(condition), AD_REAL(a), AD_REAL(b))

/* Tests for C's `if` and `while`. Each records a guard: a replay flags the
 * items for which the answer differs from the recorded one. */
AD_API_ bool ad_is_lt(ad_real a, ad_real b);
AD_API_ bool ad_is_le(ad_real a, ad_real b);
AD_API_ bool ad_is_gt(ad_real a, ad_real b);
AD_API_ bool ad_is_ge(ad_real a, ad_real b);
AD_API_ bool ad_is_eq(ad_real a, ad_real b);
AD_API_ bool ad_is_ne(ad_real a, ad_real b);
AD_API_ bool ad_is_nan(ad_real a);
AD_API_ bool ad_is_finite(ad_real a);
AD_API_ bool ad_is_true(ad_real a);
#define ad_is_lt(a, b) ad_is_lt(AD_REAL(a), AD_REAL(b))
#define ad_is_le(a, b) ad_is_le(AD_REAL(a), AD_REAL(b))
#define ad_is_gt(a, b) ad_is_gt(AD_REAL(a), AD_REAL(b))
#define ad_is_ge(a, b) ad_is_ge(AD_REAL(a), AD_REAL(b))
#define ad_is_eq(a, b) ad_is_eq(AD_REAL(a), AD_REAL(b))
#define ad_is_ne(a, b) ad_is_ne(AD_REAL(a), AD_REAL(b))
#define ad_is_nan(a) ad_is_nan(AD_REAL(a))
#define ad_is_finite(a) ad_is_finite(AD_REAL(a))
#define ad_is_true(a) ad_is_true(AD_REAL(a))

/* The step from 0 to 1 at x = 0, smoothed: sigmoid(x / width), with width > 0. */
AD_API_ ad_real ad_smooth_step(ad_real x, double width);
#define ad_smooth_step(x, width) ad_smooth_step(AD_REAL(x), width)

/* The maximum, smoothed: width * logaddexp(a / width, b / width), with
 * width > 0. It exceeds the maximum by at most width * log(2). */
AD_API_ ad_real ad_smooth_max(ad_real a, ad_real b, double width);
#define ad_smooth_max(a, b, width) ad_smooth_max(AD_REAL(a), AD_REAL(b), width)

#endif
