/* Refuses separate wraps of the same memory in one recording.
 *
 * After ad_view_wrap(p) has given both a and b, a store to a changes b. But each has an adjoint of
 * its own, so the derivative of a later load from b would never reach that store. */
#ifndef AD_VIEW_STATE_ALIASES_H
#define AD_VIEW_STATE_ALIASES_H

#include "view/state/state.h"

/* Refuses a view that is not tracked yet (track.h), if its memory or its adjoint's overlaps that of
 * a live buffer which the state tracks. The state may be NULL. */
ad_status ad_refuse_aliases(const ad_view_state *state, const ad_view *view);

/* Makes the same check against each of the tape's parents, if it records a checkpointed step. Such
 * a step may wrap memory for itself, but no derivative passes from that wrap to the views of a
 * parent tape. Sets *reuses_memory if the view overlaps memory that a parent has abandoned
 * (rewrap.h). */
ad_status ad_refuse_parent_aliases(const ad_tape *tape, const ad_view *view, bool *reuses_memory);

#endif
