/* Keeps derivatives right when an infinite one in one parallel loop meets a zero in another.
 *
 * A root, such as sqrt or acos, has an infinite derivative at its *branch point*. Suppose that one
 * loop stores y = acos(x), and the next squares y. Where x is 1, y is 0 and so is its adjoint, but
 * the derivative of the two together is not 0. An element that nothing uses has the adjoint 0 too,
 * and there 0 is right. The reverse of the first loop must tell these apart, and give NaN and not a
 * wrong 0:
 *
 * - A loop that stores what depends on a root also counts the items that are at its branch point;
 *   see branch_points.h.
 * - If there are any, the views that it wrote become *steep*, as do all that are later computed
 *   from them.
 * - The reverse of whatever reads a steep view adds an *influence marker* to the adjoint of each
 *   element that has an influence on a seeded result. That is a number so small that any other
 *   adjoint absorbs it. Unlike a NaN or the sign of a zero, it passes harmlessly through sums,
 *   copies and BLAS.
 * - The reverse of a loop that wrote a steep view takes an adjoint of about that size for a 0 with
 *   an influence, which gives NaN against an infinite derivative.
 *
 * A recording that meets no branch point pays only for the count.
 *
 * Steep is not another word for singular. A value in the IR is singular if its derivative can be
 * infinite at some input, which is known from the code alone (ir/singular.h). A view is steep only
 * once a run has met such an input. Loads from a steep view are then singular values of the IR. */
#ifndef AD_KERNEL_REVERSE_STEEP_H
#define AD_KERNEL_REVERSE_STEEP_H

#include "view/view.h"

/* The marker for one element type. Adjoints smaller than `most` are taken for sums or multiples of
 * it. */
typedef struct ad_influence_marker {
    double value, most;
} ad_influence_marker;

/* Returns the marker for the adjoints of a view of this type. */
ad_influence_marker ad_influence_marker_of(ad_type type);

/* Returns the seed of a scalar result, with a marker in place of -0, which is how the scalar sweep
 * writes a 0 with an influence. */
double ad_seed_with_influence_marker(double seed);

/* Whether the view is steep in the current recording. */
bool ad_view_is_steep(const ad_view *view);

/* Says whether what the recording's last node wrote to the view is steep. A steep buffer stays
 * steep unless that node `replaced` all of it. */
void ad_view_set_steep(const ad_view *view, bool steep, bool replaced);

/* How many of this thread's loops have had an item at a branch point. A checkpointed loop records
 * its steps from last to first, so it follows this count while they run unrecorded. */
extern _Thread_local uint64_t ad_loops_at_branch_points;

#endif
