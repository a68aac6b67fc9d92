/* A parallel loop's *footprint* is the parts of its views that it touches. The recording detects
 * external writes by comparing memory with fingerprints (view/state/external_writes.h), and updates
 * those where a loop writes. The recording is told only of the footprint, so a small loop over a
 * large view stays cheap. */
#ifndef AD_KERNEL_RUN_FOOTPRINT_H
#define AD_KERNEL_RUN_FOOTPRINT_H

#include "kernel/cache.h"
#include "kernel/trace/trace.h"

/* Notes in a new loop's `uses` what it loads from each view, so that its runs need not work that
 * out. */
ad_status ad_footprint_find_reads(ad_cached_loop *loop, const ad_view *views);

/* Before the loop runs, calls ad_track_access for what it will read and write. */
ad_status ad_footprint_track_access(const ad_cached_loop *loop, const ad_trace *trace, int threads);

/* After the loop has run, calls ad_track_wrote for what it wrote. */
void ad_footprint_track_writes(const ad_cached_loop *loop, const ad_view *views);

/* Returns the smallest box of the view's own indices that holds the elements of an access, whose
 * domain must not be empty. For an indirect access, that is all of the view. */
ad_box ad_footprint_box(const ad_access *access, const ad_view_spec *spec);

/* Returns a borrowed view of the part of a view that lies in such a box. */
ad_view ad_footprint_window(const ad_view *view, const ad_box *box);

#endif
