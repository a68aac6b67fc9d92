/* Buffers that hold *leftovers* from an earlier use of their memory, which must not be taken for
 * values.
 *
 * A checkpointed step may promise to assign all of its next state, which then gets no initial
 * values. Filling that memory with NaN would expose a broken promise, but would cost a pass over
 * it. So the fill is put off, and is left out if the first operation assigns the whole buffer. */
#ifndef AD_VIEW_STATE_UNASSIGNED_H
#define AD_VIEW_STATE_UNASSIGNED_H

#include "view/view.h"

/* Declares that a floating buffer holds leftovers, until the library next writes it. */
void ad_buffer_mark_unassigned(ad_buffer *buffer);

/* Fills the buffer with NaN if it still holds leftovers. Call it before any access that does not
 * assign all of the buffer, and when the step that promised to assign it has returned. */
ad_status ad_buffer_poison_unassigned(ad_buffer *buffer);

#endif
