/* Lane refill: keeps a warp's lanes busy in a while loop whose items take different numbers of
 * turns.
 *
 * A warp takes as long as its slowest item. So when some lanes have ended, the loop pauses. Those
 * lanes run the code after it, and take new items. All lanes then run the code before it, and those
 * that had paused pick up their carries again:
 *
 *     for (ad_refill refill; refill.take_items(f);) {
 *         the code before the loop
 *         if (refill.resumes) carries = saved carries
 *         the loop, until it pauses
 *         saved carries = carries
 *         the code after the loop, in which the lanes that have paused are not live
 *     }
 *
 * An item's values do not depend on its lane, so no bit changes. A reduction would, since it takes
 * a warp's items to be neighbours. regions.cuh has the device's side. */
#ifndef AD_GPU_REFILL_H
#define AD_GPU_REFILL_H

#include "gpu/partition.h"

/* Sets the partition's `refilled_loop`, if the code has a loop that allows it and gains by it. The
 * rest of the partition must be complete. */
ad_status ad_refill_choose(const ad_ir *ir, ad_partition *partition);

#endif
