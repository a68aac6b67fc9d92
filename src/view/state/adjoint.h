/* The adjoints of views, as pullbacks use them during a sweep.
 *
 * A sweep does not begin by zeroing the adjoints. It only flags each as `unwritten`, which means
 * "counts as zero". A pullback can then skip an adjoint that nothing has reached, and the first
 * pullback to reach one can assign to it, where it would have zeroed it and added.
 *
 * The functions take a view of values, and act on the adjoint of its buffer. A view from
 * ad_view_passive has such an adjoint too, since a write through it ends the derivatives of what it
 * overwrites. */
#ifndef AD_VIEW_STATE_ADJOINT_H
#define AD_VIEW_STATE_ADJOINT_H

#include "view/view.h"

/* Whether the adjoint is known to be zero, or does not exist. False promises nothing. */
bool ad_adjoint_is_zero(const ad_view *view);

/* Sets *adjoint to a borrowed view of the adjoint, to read or to add to. An unwritten adjoint is
 * zeroed first. */
ad_status ad_adjoint_open(const ad_view *view, ad_view *adjoint);

/* Does the same as ad_adjoint_open, unless the view covers all of an unwritten adjoint. Then it
 * sets *fresh and zeroes nothing, and the caller must assign every element. */
ad_status ad_adjoint_open_fresh(const ad_view *view, ad_view *adjoint, bool *fresh);

/* Zeroes the view's part of the adjoint, if there is one. This is the reverse of overwriting the
 * view. */
ad_status ad_adjoint_clear(const ad_view *view);

/* Frees the copy in doubles that a float32 adjoint may have gained: see `unrounded` in ad_buffer.
 * Each sweep must do this at its end. */
void ad_adjoint_drop_unrounded(ad_buffer *adjoint);

#endif
