/* Separate wraps of the same memory. */
#ifndef AD_VIEW_STATE_ALIASES_H
#define AD_VIEW_STATE_ALIASES_H

#include "view/state/state.h"

ad_status ad_refuse_aliases(const ad_view_state *state, const ad_view *view);

ad_status ad_refuse_parent_aliases(const ad_tape *tape, const ad_view *view, bool *reuses_memory);

#endif
