/* A short cut for entries of a fixed-point iteration that decay to 0. */
#ifndef AD_LIBRARY_LINALG_DECAY_H
#define AD_LIBRARY_LINALG_DECAY_H

#include "library/linalg/callback.h"

#include <adtape/real.h>

/* Returns `next`, unless it has shrunk from `current` to near underflow. It is then held there, so
 * that a step may still take its logarithm or divide by it. */
ad_real ad_hold_above_underflow(ad_real current, ad_real next);

/* `next` is the step's result for `current`, and `earlier` is an iterate from many steps before.
 * Scales the decaying entries of `next` down as far as the iteration would have taken them. */
ad_status ad_skip_decay(const ad_callback *step, const ad_view *earlier, const ad_view *current,
                        const ad_view *next, bool *has_skipped);

#endif
