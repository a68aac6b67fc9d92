/* Finds the accesses of a parallel loop that are sure to overlap no other. A long C loop that stays
 * unrolled has thousands of them, which then need not be compared in pairs. */
#ifndef AD_KERNEL_LONE_BOXES_H
#define AD_KERNEL_LONE_BOXES_H

#include "kernel/geometry.h"

/* Some elements of a slot. All-zero bytes are none. */
typedef struct ad_slot_box {
    ad_box elements; /* in the indices of its view */
    /* In each dimension, their indices differ by multiples of this. */
    int64_t steps[AD_MAX_RANK];
    uint32_t slot;
    bool is_alone; /* it shares no memory with any other in its list */
} ad_slot_box;

/* Returns the elements that an access may touch. */
ad_slot_box ad_slot_box_of(const ad_access *access, const ad_view *slots);

/* Sets `is_alone` where sorting the boxes shows it, which need not be everywhere that it holds. */
ad_status ad_find_lone_boxes(ad_slot_box *boxes, size_t count, const ad_view *slots);

#endif
