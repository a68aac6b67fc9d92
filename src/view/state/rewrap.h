/* Keeps derivatives flowing through a user's array that is wrapped in a view a second time in one
 * recording, after its last view was freed. A function that is given a plain array, wraps it and
 * frees the view does this when it is called twice.
 *
 * The new view may be the same array, whose derivatives must go on. Or it may be another array that
 * has come to lie at the same address. Only the values can tell, so they are copied when the last
 * view is freed; the buffer is then *abandoned*. The new view is compared with that copy:
 *
 *   what has changed      the new view is
 *   nothing               the old one continued: a *link* node passes its adjoint back
 *   all nonzero elements  a new input
 *   only some of them     a new input if the recording only read the old view; otherwise it gets a
 *                         *failing link*, a node that fails any sweep that brings it derivatives
 *
 * Unchanged memory is not continued in two cases, and follows the last row instead. One is that the
 * new view is a checkpointed step's, and the old view belongs to a parent tape. The other is that
 * the recording's writes left the values as they first were. The user may then have filled the
 * array with its inputs again, and no comparison could tell. */
#ifndef AD_VIEW_STATE_REWRAP_H
#define AD_VIEW_STATE_REWRAP_H

#include "view/state/state.h"

/* Keeps fingerprints (fingerprints.h) of wrapped memory from before the recording's first write to
 * it, to detect the second of those cases. Call it before each write. `reads` says that the
 * operation also reads the old values. */
ad_status ad_rewrap_will_write(ad_tracked_buffer *tracked, bool reads);

/* Copies the values of wrapped memory as its last view is freed in an open recording. */
void ad_rewrap_abandon(ad_tracked_buffer *tracked);

/* Whether the view overlaps an abandoned buffer of the same element type. */
bool ad_rewrap_reuses_memory(const ad_view_state *state, const ad_view *view);

/* Records the links from a buffer to the abandoned ones that it overlaps. Call it before the first
 * access to that buffer. */
ad_status ad_rewrap_record_links(ad_view_state *state, ad_tracked_buffer *later);

/* Forgets the abandoned buffers that lie wholly within the view, whose memory it has taken over. */
void ad_rewrap_supersede(const ad_view_state *state, const ad_view *view);

/* At the end of a sweep, copies the adjoint of each abandoned buffer to the view that continues it.
 * The user thus finds there the gradient for what the memory held when the recording began. */
ad_status ad_rewrap_deliver(const ad_view_state *state);

#endif
