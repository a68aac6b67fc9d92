/* Roots whose effects lie beyond their loop.
 *
 * If one loop stores acos(x) and the next squares it, the first gets the adjoint 0 where x is 1,
 * as it would for an element that nothing uses. To tell the two apart:
 *
 * - A loop that stores what follows a root also counts the items that are at its branch point.
 * - If there are any, its views are steep, and so are all that are later computed from them.
 * - The reverse of whatever reads a steep view adds a token to the adjoint of each element that has
 *   an effect. That is a number so small that any other adjoint absorbs it. Unlike a NaN or the
 *   sign of a zero, it passes harmlessly through sums, copies and BLAS.
 * - The reverse of a loop that wrote a steep view takes an adjoint of about that size for a 0 with
 *   an effect, which gives NaN against an infinite slope.
 *
 * A recording that meets no branch point pays for the count alone. */
#ifndef AD_KERNEL_REVERSE_STEEP_H
#define AD_KERNEL_REVERSE_STEEP_H

#include "view/view.h"

/* For the adjoints of a view of this type. Those below `most` are sums or multiples of tokens. */
typedef struct ad_effect_marker {
    double value, most;
} ad_effect_marker;

ad_effect_marker ad_effect_marker_of(ad_type type);

/* The seed of a scalar result, in which the sweep's -0 for a 0 with an effect becomes a token. */
double ad_seed_with_effect_marker(double seed);

/* Whether the view is steep in the current recording. */
bool ad_view_is_steep(const ad_view *view);

/* Says whether what the recording's last node wrote to the view is steep. Unless it `replaced` all
 * of the buffer, that stays steep if it was. */
void ad_view_set_steep(const ad_view *view, bool steep, bool replaced);

/* How many of this thread's loops have had an item at a branch point. Checkpointed steps are
 * recorded from last to first, so their loops count even while they run unrecorded. */
extern _Thread_local uint64_t ad_loops_at_branch_points;

#endif
