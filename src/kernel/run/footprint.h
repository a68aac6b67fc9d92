/* The parts of its views that a loop touches. The ledger checks and renews only these, so a small
 * loop over a large view stays cheap. */
#ifndef AD_KERNEL_RUN_FOOTPRINT_H
#define AD_KERNEL_RUN_FOOTPRINT_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

/* Notes what the loop loads from each view, so that its runs need not work that out. */
ad_status ad_footprint_find_reads(ad_cached_loop *loop, const ad_view *views);

/* These take the place of ad_track_access and ad_track_wrote for all of a loop's views. */
ad_status ad_footprint_track_access(const ad_cached_loop *loop, const ad_trace *trace, int threads);
void ad_footprint_track_writes(const ad_cached_loop *loop, const ad_view *views);

/* The box around the elements of an access, whose domain is not empty. */
ad_box ad_footprint_box(const ad_access *access, const ad_view_spec *spec);

/* Borrows the elements in a box. */
ad_view ad_footprint_window(const ad_view *view, const ad_box *box);

#endif
