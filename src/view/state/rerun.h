/* A *rerun* records a user's function that has just run unrecorded, as a solver's step does once
 * the iteration has converged.
 *
 * The unrecorded run may have written scratch views that the recording tracks (track.h). The
 * recording would normally refuse their next use, as it does after any write that it did not make.
 * In a rerun it allows the use, as long as the rerun writes the view too. */
#ifndef AD_VIEW_STATE_RERUN_H
#define AD_VIEW_STATE_RERUN_H

#include "view/view.h"

/* Begins a rerun in the current recording. Reruns nest. */
ad_status ad_track_begin_rerun(void);

/* Ends a rerun. The outermost fails if a view with an unrecorded write was used but not written
 * again. A recording that has failed need not end its reruns. */
ad_status ad_track_end_rerun(void);

/* Whether the current recording is inside a rerun. */
bool ad_track_is_in_rerun(void);

/* Lists the tracked buffers that have been written since the outermost rerun began, as whole views
 * that last as long as the recording. The caller frees the list. */
ad_status ad_track_list_rerun_writes(ad_view **views, size_t *count);

#endif
