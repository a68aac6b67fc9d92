/* A reverse loop that waits for the next, with which it may be fused. */
#ifndef AD_KERNEL_REVERSE_PENDING_H
#define AD_KERNEL_REVERSE_PENDING_H

#include "kernel/cache.h"

/* A recipe, and what to run it on. */
typedef struct ad_pending_launch {
    ad_cached_loop *loop;
    ad_view *slots; /* borrowed from the tape */
    double *numbers;
    size_t slot_count, number_count;
    int threads;
} ad_pending_launch;

/* A backlog is an errand with arrays and a reference of its own, or NULL. */
void ad_pending_free(ad_pending_launch **pending);
#define AD_SCOPED_PENDING __attribute__((cleanup(ad_pending_free))) ad_pending_launch

/* Runs it, and leaves NULL. */
ad_status ad_pending_flush(ad_pending_launch **pending);

/* Whether it has yet to read or write the buffer. */
bool ad_pending_uses(const ad_pending_launch *pending, const ad_buffer *buffer);

/* Does the backlog and then the errand, which is the reverse of a loop. With `may_wait`, what can
 * wait is left in the backlog instead. The results are those of ad_launch_plan_run. */
ad_status ad_pending_submit(ad_pending_launch **pending, const ad_pending_launch *launch,
                            bool may_wait, double *results, size_t count);

#endif
