/* A short cut for entries of a fixed-point iteration that decay to 0. */
#ifndef AD_LINALG_DECAY_H
#define AD_LINALG_DECAY_H

#include "linalg/callback.h"

/* `next` is the step's result for `current`, and `earlier` is an iterate from many steps before.
 * Scales the decaying entries of `next` down as far as the iteration would have taken them. */
ad_status ad_skip_decay(const ad_callback *step, const ad_view *earlier, const ad_view *current,
                        const ad_view *next, bool *has_skipped);

#endif
