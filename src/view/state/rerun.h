/* Reruns. */
#ifndef AD_VIEW_STATE_RERUN_H
#define AD_VIEW_STATE_RERUN_H

#include "view/view.h"

/* Between these, the current recording does again what was just done unrecorded. So it may
 * use scratch views that it did not see written, as long as it writes them too. Pairs
 * nest. A recording that has failed needs no end. */
ad_status ad_track_begin_rerun(void);
ad_status ad_track_end_rerun(void);
bool ad_track_is_in_rerun(void);

/* Lists the buffers with adjoints that have been written since the outermost redo began,
 * as whole views that last as long as the recording. The caller frees the list. */
ad_status ad_track_list_rerun_writes(ad_view **views, size_t *count);

#endif
