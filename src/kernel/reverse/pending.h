/* Delays the launch of a parallel loop's reverse (kernel/loop.h), so that it can be fused with the
 * next one in the sweep. A chain of loops would otherwise write each intermediate adjoint only to
 * read it back and clear it.
 *
 * At most one launch is pending. It is held in a variable that is NULL if there is none, and that
 * is handed from each loop's node to the next. bind/fuse.h does the fusing. */
#ifndef AD_KERNEL_REVERSE_PENDING_H
#define AD_KERNEL_REVERSE_PENDING_H

#include "kernel/cache.h"

/* A cached plan and the arguments to run it on. One that is pending owns its two arrays and a
 * reference to the loop; one that is being submitted only borrows them. */
typedef struct ad_pending_launch {
    ad_cached_loop *loop;
    ad_view *slots; /* their buffers are borrowed from the tape */
    double *numbers;
    size_t slot_count, number_count;
    int threads;
} ad_pending_launch;

/* Discards the pending launch without running it, and leaves NULL. */
void ad_pending_free(ad_pending_launch **pending);
#define AD_SCOPED_PENDING __attribute__((cleanup(ad_pending_free))) ad_pending_launch

/* Runs the pending launch, if there is one, and leaves NULL. */
ad_status ad_pending_flush(ad_pending_launch **pending);

/* Whether the pending launch, which may be NULL, has yet to read or write the buffer. */
bool ad_pending_uses(const ad_pending_launch *pending, const ad_buffer *buffer);

/* Runs the pending launch and then this one, fused if possible. With `may_wait`, a last launch that
 * can wait is left pending instead. The results are those of ad_launch_plan_run for this launch. */
ad_status ad_pending_submit(ad_pending_launch **pending, const ad_pending_launch *launch,
                            bool may_wait, double *results, size_t count);

#endif
