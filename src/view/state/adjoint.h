/* Adjoints during a sweep. */
#ifndef AD_VIEW_STATE_ADJOINT_H
#define AD_VIEW_STATE_ADJOINT_H

#include "view/view.h"

/* True also if there is no adjoint. False promises nothing. */
bool ad_adjoint_is_zero(const ad_view *view);

/* Borrows the adjoint as a view of its own, to read or to add to. */
ad_status ad_adjoint_open(const ad_view *view, ad_view *adjoint);

/* As ad_adjoint_open. But if the view is all of an adjoint that is still zero, sets
 * *fresh instead of zeroing it: the caller must then assign every element. */
ad_status ad_adjoint_open_fresh(const ad_view *view, ad_view *adjoint, bool *fresh);

/* Frees the unrounded copy of an adjoint's buffer, if it has one, as each sweep must at its end. */
void ad_adjoint_drop_unrounded(ad_buffer *adjoint);

/* Zeroes the adjoint, as the reverse of overwriting the view. With none it does nothing. */
ad_status ad_adjoint_clear(const ad_view *view);

#endif
