/* Memory that is wrapped again in one recording, after its last view was freed.
 *
 * It may be the same array, whose derivatives must go on, or another that has come to lie at the
 * same address. What it holds tells them apart, so it is copied when the last view is freed:
 *
 *   nothing has changed          the new view continues the old, through a node
 *   everything but zeros has     the new view is a new input
 *   some has                     a new input if the recording only read the old view; else a node
 *                                fails any sweep that brings derivatives to it
 *
 * Unchanged memory gets the failing node too if the new view is a step's and the old its parent's,
 * or if the recording's writes left the values as they were, so that a refill would not show. */
#ifndef AD_VIEW_STATE_REWRAP_H
#define AD_VIEW_STATE_REWRAP_H

#include "view/state/state.h"

/* Comes before each write to the account's buffer. With `reads`, that needs the old values. */
ad_status ad_rewrap_will_write(ad_tracked_buffer *tracked, bool reads);

/* Comes as the last view of wrapped memory is freed, in an open recording. */
void ad_rewrap_abandon(ad_tracked_buffer *tracked);

/* Whether the view has memory that an account has abandoned. */
bool ad_rewrap_reuses_memory(const ad_view_state *state, const ad_view *view);

/* Comes before the first access to such a view, and records its nodes. */
ad_status ad_rewrap_record_links(ad_view_state *state, ad_tracked_buffer *later);

/* Forgets the abandoned memory that lies within the view. */
void ad_rewrap_supersede(const ad_view_state *state, const ad_view *view);

/* At the end of a sweep, gives each later view the adjoints for what its memory first held. */
ad_status ad_rewrap_deliver(const ad_view_state *state);

#endif
