/* External writes. */
#ifndef AD_VIEW_STATE_EXTERNAL_WRITES_H
#define AD_VIEW_STATE_EXTERNAL_WRITES_H

#include "view/state/state.h"

static inline bool ad_buffer_needs_fingerprints(const ad_buffer *buffer)
{
    return atomic_load(&buffer->exposed) && !buffer->whole.stable;
}

ad_status ad_external_writes_check(ad_tracked_buffer *tracked, const ad_view *part, int access,
                                   int threads);

/* Accepts what the library has written to a part. With no account, the write was not recorded. */
void ad_external_writes_accept(ad_tracked_buffer *tracked, const ad_view *part);

/* Comes as the user is first given the buffer's address. */
void ad_external_writes_expose(ad_tracked_buffer *tracked);

/* Refuses a sweep of the nodes before `end` if one of them used an element that changed unseen. */
ad_status ad_external_writes_check_sweep(const ad_tracked_buffer *tracked, uint64_t end);

ad_status ad_refuse_external_write(const ad_view *view);

#endif
