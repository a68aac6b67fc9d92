/* Zeroes stale adjoints: those that an earlier sweep wrote and this one does not.
 *
 * Suppose that one iteration of an optimiser uses the views a and b, and the next uses only a. The
 * second sweep does not know of b, whose old adjoint would pass for part of the new gradient. So
 * the buffers whose adjoints a sweep has written are kept as a *swept set*. A later sweep replaces
 * the set, and zeroes the adjoints in it that it does not write itself. The set is replaced by any
 * later sweep of the same tape or, once that tape has been freed, by any sweep that writes a member
 * of the set. */
#ifndef AD_VIEW_STATE_STALE_ADJOINTS_H
#define AD_VIEW_STATE_STALE_ADJOINTS_H

#include "view/view.h"

/* A set is a ring that runs through its buffers, and through this head while its tape lives, so
 * nothing is allocated. It does not keep its buffers alive: one leaves when the user frees its last
 * view. All-zero bytes are an empty set. Other threads may change it, so it must not be copied. */
typedef ad_ring ad_swept_set;

/* Empties the set of the tape that is being swept, and zeroes its stale adjoints. Call it after the
 * sweep has claimed its own adjoints (sweep.c), which are spared. */
ad_status ad_swept_zero_stale(ad_swept_set *set);

/* If the buffer is in the set of a freed tape, does the same for that set's other members. Call it
 * for each buffer whose adjoint the sweep has claimed. */
ad_status ad_swept_zero_stale_peers(ad_buffer *buffer);

/* Moves the buffer into the set, after a sweep has written its adjoint. A buffer of which the user
 * has no view is left out. */
void ad_swept_add(ad_swept_set *set, ad_buffer *buffer);

/* Takes the buffer out of its set, if it is in one. */
void ad_swept_remove(ad_buffer *buffer);

/* Whether the set has no members. */
bool ad_swept_is_empty(const ad_swept_set *set);

/* Fills the set's adjoints with NaN after a failed sweep, as far as memory allows. */
void ad_swept_poison(ad_swept_set *set);

/* Takes the head out of the ring, before its memory is freed. The members stay together as a
 * set. */
void ad_swept_release(ad_swept_set *set);

#endif
