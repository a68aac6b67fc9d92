/* The binomial schedule (Griewank, 1992). To reverse a stretch of steps whose first state
 * is a snapshot, advance part of the way, take another, reverse the rest with one snapshot
 * fewer, and then the first part. Counts of snapshots include the first, so they are 1 or
 * more; there are at most AD_MAX_STEPS of them and of steps. */
#ifndef AD_LIBRARY_CHECKPOINT_SCHEDULE_H
#define AD_LIBRARY_CHECKPOINT_SCHEDULE_H

#include <stdint.h>

/* The length of the first part, from 1 to steps - 1, for 2 steps or more. */
int64_t ad_schedule_split(int64_t steps, int64_t snapshots);

/* How many steps the whole reversal advances, besides recording each once. */
int64_t ad_schedule_advances(int64_t steps, int64_t snapshots);

/* Counts stop at INT64_MAX. */
static inline int64_t ad_count_add(int64_t a, int64_t b)
{
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

#endif
