/* Binding: the stage of a parallel loop (kernel/loop.h) that writes the IR of one launch, in bound
 * form, from a scheduled body. An executor then prepares that IR.
 *
 * A body speaks of indices and views. A launch has only ports, each with an offset and strides, and
 * items that are counted from 0. For y[i] = select(i > 0, x[i - 1], 0) over the box [0, 100):
 *
 *     port 0: slot of x, offset -1, stride 1         v1 = le (number: 1), index 0
 *     port 1: slot of y, offset 0, stride 1          v2 = load port0, skip if not v1
 *                                                    store port1, select(v1, v2, 0)
 *
 * Over the box [1, 100) the test is constant, and only a load and a store are left. Offsets,
 * extents and bounds are arguments of the launch, so a loop of another size uses the same compiled
 * code. */
#ifndef AD_KERNEL_BIND_BIND_LOOP_H
#define AD_KERNEL_BIND_BIND_LOOP_H

#include "kernel/schedule/phase.h"

/* Appends to the plan a launch of the phase over a box. The code's tests of indices cut each
 * dimension of the box into ranges. *interior becomes the box of the longest such ranges, in which
 * all those tests are constant. */
ad_status ad_bind_phase(const ad_phase *phase, const ad_box *box, ad_launch_plan *plan,
                        ad_box *interior);

#endif
