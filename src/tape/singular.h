/* Infinite partial derivatives on a tape.
 *
 * At x = 0 the derivative of sqrt(x) is infinite, and a sweep may multiply it by 0. The right
 * product depends on where that 0 came from:
 *
 *     select(x > 0, sqrt(x), 0)    0       the root has no influence on the result
 *     cos(sqrt(x))                 -1/2    a limit, which ad_singular_limit knows
 *     sqrt(x * x)                  0       a kink: no derivative gets past the inner 0
 *     cbrt(x * x * x)              NaN     the root cancels the inner 0, so 0 would be wrong
 *
 * Such nodes are rare, so the tape lists them as they are recorded, and a sweep of a tape that has
 * none does no extra work. This file makes the list and finds limits. influence.h decides which
 * listed nodes matter, and ops/singular.h classifies the operations. Here a *root* is any function
 * with an infinite derivative at the edge of its domain, as sqrt, acos and log have. */
#ifndef AD_TAPE_SINGULAR_H
#define AD_TAPE_SINGULAR_H

#include "tape/reader.h"

#include <math.h>

/* Adds an entry for the last node. If memory is short, the recording fails. */
void ad_singular_list(ad_tape *tape, ad_singular_slope slope);

/* Lists the partial derivatives of y that are not finite, and returns y. It does nothing unless y
 * is the last node of the current recording. */
ad_real ad_singular_note(ad_real y);

/* Calls ad_singular_note if one of y's partial derivatives is not finite. Returns y. */
static inline ad_real ad_singular_check(ad_real y, const double *slopes, size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (__builtin_expect(!isfinite(slopes[k]), 0))
            return ad_singular_note(y);
    return y;
}

/* Lists y, the last node of the current recording, which is an output of a call that may contain a
 * root. If y has influence and its adjoint is 0, a sweep makes that -0, for the pullback to see. */
void ad_singular_note_output(ad_real y);

/* Whether the value with this id depends on a listed root of the tape, which may be NULL. The
 * search is short, so it finds only a root that is a few nodes away. */
bool ad_depends_on_root(const ad_tape *tape, uint64_t id);

/* Whether anything is listed on the tape, or on one whose values it may capture. */
bool ad_singularity_is_in_scope(const ad_tape *tape);

/* The number of entries in the tape's list that belong to nodes before this one. */
size_t ad_singular_count_before(const ad_tape *tape, uint64_t node);

/* The entry's exponent if it is a power with a constant exponent, and otherwise NaN. */
double ad_entry_exponent(const ad_tape *tape, const ad_entry *entry);

/* If the entry multiplies operand k by one other operand, returns the position of that other
 * operand. For a sum of squares it is k itself. Otherwise returns SIZE_MAX. */
size_t ad_entry_cofactor(const ad_entry *entry, size_t k);

/* A finite derivative with respect to an earlier node, which replaces a path of 0 times
 * infinity. */
typedef struct ad_limit_edge {
    uint64_t node;
    double slope;
} ad_limit_edge;

/* Looks for a limit, where the entry's derivative for operand k is 0. There is one if the operand
 * comes from a square root at 0 or the like, and the entry is quadratic or flatter in it, as cos
 * is. *limit then leads to the root's operand. */
bool ad_singular_limit(const ad_tape *tape, const ad_entry *entry, size_t k, ad_limit_edge *limit);

#endif
