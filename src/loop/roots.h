/* Roots whose effects lie beyond their loop.
 *
 * If one loop stores acos(x) and the next squares it, the first gets the adjoint 0 where x is 1. In
 * memory that cannot be told from the 0 of an element that nothing uses. So a buffer remembers that
 * it holds roots, and later bodies pass what they load through the row `steep`. Their reverse code
 * then sends NaN to an element that is at the branch point, if it has an effect there and its
 * adjoint merely is 0. */
#ifndef AD_LOOP_ROOTS_H
#define AD_LOOP_ROOTS_H

#include "loop/body.h"

/* Whether the body's slopes can be infinite, or those of its slopes. */
bool ad_body_has_roots(const ad_body *body);

/* Whether the store fills a buffer with multiples of a root, or with that plane of it which holds
 * the values. If so, it sets *roots but for the node. */
bool ad_body_stores_roots(const ad_body *body, const ad_instr *store, const ad_view *views,
                          ad_roots *roots);

/* Says that the recording's last node wrote them, and that nothing has written the view since. With
 * no recording, or no adjoint, it does nothing. */
void ad_view_set_roots(const ad_view *view, ad_roots roots);

/* What the view holds in the given recording, or NULL. */
const ad_roots *ad_view_roots(const ad_view *view, const ad_tape *tape);

/* In a body: x, which has an infinite slope wherever `condition` holds. */
ad_real ad_trace_steep(ad_real x, ad_real condition);

#endif
