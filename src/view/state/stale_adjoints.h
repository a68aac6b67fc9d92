/* Adjoints that an earlier sweep wrote and this one does not must not pass for part of this
 * sweep's gradient. So the views that a sweep has written are kept as a set, which expires, and
 * has its other adjoints zeroed, when a later sweep takes its place: any sweep of the same tape,
 * or once that tape has been freed, one that writes any of the set. */
#ifndef AD_VIEW_STATE_STALE_ADJOINTS_H
#define AD_VIEW_STATE_STALE_ADJOINTS_H

#include "view/view.h"

/* A set is a ring through its buffers, and through this while its tape lives, so nothing is
 * allocated. It holds no references: a buffer leaves it with the user's last view of it.
 * All-zero bytes are an empty set. Other threads may change it, so it is not to be copied. */
typedef ad_ring ad_swept_set;

/* Both come after a sweep has claimed its adjoints. The first empties the set of the tape that is
 * swept. The second is for each buffer whose adjoint it has claimed. */
ad_status ad_swept_zero_stale(ad_swept_set *set);
ad_status ad_swept_zero_stale_peers(ad_buffer *buffer);

/* Comes after a sweep has written the buffer's adjoint. */
void ad_swept_add(ad_swept_set *set, ad_buffer *buffer);
void ad_swept_remove(ad_buffer *buffer);
bool ad_swept_is_empty(const ad_swept_set *set);

/* Fills the set's adjoints with NaN, as far as memory allows. */
void ad_swept_poison(ad_swept_set *set);

/* Comes as the tape lets go of its set. The members stay together. */
void ad_swept_release(ad_swept_set *set);

#endif
