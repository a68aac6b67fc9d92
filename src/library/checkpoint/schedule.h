/* Where a checkpointed loop (run.h) takes snapshots of its state, so that a sweep repeats the
 * fewest steps: the binomial schedule (Griewank, 1992).
 *
 * To reverse a range of steps whose first state is a snapshot, advance part of the way and take
 * another snapshot. Reverse the rest with one snapshot fewer, and then reverse the first part. To
 * reverse step k is to record it from state k, and to sweep that. With 3 steps and 2 snapshots:
 *
 *     snapshot state 0, advance to state 1, snapshot it, advance to state 2
 *     reverse step 2; reverse step 1, from its snapshot; reverse step 0, from its snapshot
 *
 * A count of snapshots includes the first, so it is at least 1. It is at most AD_MAX_STEPS, as is a
 * count of steps. */
#ifndef AD_LIBRARY_CHECKPOINT_SCHEDULE_H
#define AD_LIBRARY_CHECKPOINT_SCHEDULE_H

#include <stdint.h>

/* The best length of the first part, from 1 to steps - 1. There must be at least 2 steps. */
int64_t ad_schedule_split(int64_t steps, int64_t snapshots);

/* How many unrecorded steps the whole reversal takes. It also records each step once. */
int64_t ad_schedule_advances(int64_t steps, int64_t snapshots);

/* Adds two counts that are not negative. The sum saturates at INT64_MAX. */
static inline int64_t ad_count_add(int64_t a, int64_t b)
{
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

#endif
