/* Saved values: the values of a view as they were at one point of a recording, kept for a pullback.
 *
 * They are copied on write. At first they only refer to the view's own memory, from a list on its
 * buffer. Before the library writes to a buffer, it copies the saved values that the write would
 * destroy. Memory that the user can write through a pointer gives no such warning, so it is copied
 * at once, unless the user has promised to make no such write, by setting `stable` in its spec. */
#ifndef AD_VIEW_STATE_SAVED_VALUES_H
#define AD_VIEW_STATE_SAVED_VALUES_H

#include "view/view.h"

/* The saved values of one view. */
typedef struct ad_saved_values ad_saved_values;

/* Saves the view's present values. With `same_strides`, a copy of them will have the view's
 * strides, gaps included; otherwise it will be dense. */
ad_status ad_saved_values_new(const ad_view *view, bool same_strides, ad_saved_values **result);

/* Frees the saved values. NULL is ignored. */
void ad_saved_values_free(ad_saved_values *saved);

/* Sets *values to a borrowed view of the saved values, without an adjoint. It fails if memory ran
 * out when they had to be copied. */
ad_status ad_saved_values_get(ad_saved_values *saved, ad_view *values);

/* Must precede every write by the library to a view's memory. It copies the saved values that
 * overlap the view, and counts the write. */
ad_status ad_view_will_write(const ad_view *view);

/* Stands in for ad_view_will_write when every element will be assigned and none read. If the view
 * fills its buffer, the saved values may keep the old memory and nothing is copied; the view's
 * address then changes. */
ad_status ad_view_will_replace(const ad_view *view);

/* Copies all saved values that still refer to the buffer. It cannot fail: if memory runs out, the
 * sweeps that need those values do. */
void ad_buffer_copy_saved_values(ad_buffer *buffer);

#endif
