/* Writes through a pointer to values that have tangents, which then belong to the old values.
 *
 * Forward mode has no sweep to refuse, so the operation that reads such tangents fails. Only the
 * values are sealed: the user may write tangents, as when seeding another direction. */
#ifndef AD_VIEW_STATE_STALE_TANGENTS_H
#define AD_VIEW_STATE_STALE_TANGENTS_H

#include "view/state/fingerprints.h"

/* All-zero bytes are the state before any use of a view with tangents. */
typedef struct ad_value_planes {
    uint64_t serial; /* tells this recording from all others */
    AD_VECTOR(struct ad_value_plane *) planes;
} ad_value_planes;

void ad_value_planes_free(ad_value_planes *list, ad_fingerprint_pool *pool);

/* These act for the current recording, if there is one, on a buffer that has tangents. The first
 * two are their share of ad_track_access and ad_track_wrote. */
ad_status ad_value_planes_access(const ad_view *part, int access);
ad_status ad_value_planes_wrote(const ad_view *part);

/* Comes as the user is first given the buffer's address. */
ad_status ad_value_planes_expose(ad_buffer *buffer);

#endif
