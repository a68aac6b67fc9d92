/* A short cut for the entries of a fixed-point iteration that decay to 0.
 *
 * Judged against its own size, such an entry never converges: x = x / 2 changes by half in every
 * step. It looks like an entry on its way to a tiny value until it underflows, and waiting for that
 * takes 30 times as many steps as gaining 10 digits does. But the user's step can be *probed*, by
 * calling it on a scaled iterate. If scaling the decaying entries of its argument by 2^-16 scales
 * their results alike, nothing stops them at that scale. Ever smaller scales are tried, until one
 * shows a source term or a nonlinearity. */
#ifndef AD_LIBRARY_LINALG_DECAY_H
#define AD_LIBRARY_LINALG_DECAY_H

#include "library/linalg/callback.h"

#include <adtape/real.h>

/* Returns the entry `next` of an iterate, unless it has shrunk from `current` to near underflow. It
 * is then held at that size, so that a step may still take its logarithm or divide by it. An exact
 * 0 stays 0. */
ad_real ad_hold_above_underflow(ad_real current, ad_real next);

/* Scales the decaying entries of `next` down as far as the iteration would take them, and tells
 * whether it did. `next` is the step's result for `current`. `earlier` is an iterate from many
 * steps before, by which the decaying entries are recognised. */
ad_status ad_skip_decay(const ad_callback *step, const ad_view *earlier, const ad_view *current,
                        const ad_view *next, bool *has_skipped);

#endif
