/* Finds stale tangents: those of a value that the user has since overwritten through a pointer.
 *
 * This is external_writes.h for forward mode, with two differences. No sweep may follow, so the
 * operation that reads stale tangents fails at once. And only the values, which are *plane* 0 of
 * the buffer, have fingerprints (fingerprints.h): the user may write the tangents, for example to
 * seed another direction. */
#ifndef AD_VIEW_STATE_STALE_TANGENTS_H
#define AD_VIEW_STATE_STALE_TANGENTS_H

#include "view/state/fingerprints.h"

/* The fingerprinted value planes of one recording. All-zero bytes are the state before any use of a
 * view with tangents. */
typedef struct ad_value_planes {
    uint64_t serial; /* tells this recording from all others; 0 until it is needed */
    AD_VECTOR(struct ad_value_plane *) planes; /* one for each buffer */
} ad_value_planes;

/* Frees the list, and leaves it empty. The memory of its fingerprints goes to the pool. */
void ad_value_planes_free(ad_value_planes *list, ad_fingerprint_pool *pool);

/* What ad_track_access does for a buffer with tangents: it fails if the part has stale tangents
 * that the access would read. With no recording it does nothing, like the next two. */
ad_status ad_value_planes_access(const ad_view *part, int access);

/* What ad_track_wrote does for a buffer with tangents: it updates the fingerprints of the elements
 * whose values, or all of whose tangents, were written. */
ad_status ad_value_planes_wrote(const ad_view *part);

/* Takes fingerprints just before the user is first given the buffer's address, if the current
 * recording has used the buffer's tangents. */
ad_status ad_value_planes_expose(ad_buffer *buffer);

#endif
