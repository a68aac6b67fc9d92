/* Derivatives of a parallel loop's minimum and maximum reductions, which are called *extremes*
 * here. Only sums have a reverse, so a recorded extreme takes two loops:
 *
 *     m = max f(i)       =>       first:     t[i] = f(i);    m = max t[i]
 *                                 second:    s = sum of the t[i] that equal m;    n = their number
 *
 * The result has the value m and the derivatives of s / n, so ties split the derivative evenly. The
 * terms are stored, and not computed again, so that the ties are found among the very same bits. */
#ifndef AD_KERNEL_REVERSE_EXTREMES_H
#define AD_KERNEL_REVERSE_EXTREMES_H

#include "kernel/loop.h"

/* Does what ad_loop_run does, and also differentiates the extremes. A recording must be open, and
 * the box must not be empty. */
ad_status ad_loop_run_with_extremes(const ad_loop *loop, ad_real *results);

#endif
