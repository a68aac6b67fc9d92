/* Keeping a view's values for later. They are copied only if something may change them. */
#ifndef AD_VIEW_STATE_SAVED_VALUES_H
#define AD_VIEW_STATE_SAVED_VALUES_H

#include "view/view.h"

typedef struct ad_saved_values ad_saved_values;

/* With `same_strides`, a copy has the view's strides, gaps and all; else it is dense. */
ad_status ad_saved_values_new(const ad_view *view, bool same_strides, ad_saved_values **result);

/* NULL is ignored. */
void ad_saved_values_free(ad_saved_values *saved);

/* Borrows the values as they were when the watch was made, as a view without adjoint. */
ad_status ad_saved_values_get(ad_saved_values *saved, ad_view *values);

/* Comes before every write to a view's memory, and saves what is watched there. */
ad_status ad_view_will_write(const ad_view *view);

/* The same, where every element is about to be assigned and none read. What is
 * watched may then keep the old memory, and the view's address may change. */
ad_status ad_view_will_replace(const ad_view *view);

/* Saves all that is watched in the buffer. If memory is short, the sweeps that need it fail. */
void ad_buffer_copy_saved_values(ad_buffer *buffer);

#endif
