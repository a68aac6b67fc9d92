/* Race detection: whether the items of a parallel loop (kernel/loop.h) can run in any order. Each
 * access is taken as the region of memory that all items touch through it, and the regions are
 * tested for overlap:
 *
 *     y[i] = x[i + 1]          accepted, if x and y do not overlap
 *     y[i] = y[i] + 1          accepted: the load and the store are one access, so one item
 *     y[i] = y[i + 1]          refused: an item reads what its neighbour writes
 *     y[0] = x[i]              refused: the region overlaps itself
 *     y[i] += a; y[0] += b     accepted: additions commute, and the schedule orders them
 *     y[k[i]] = x[i]           accepted here; run/duplicate_check.h tests the indices
 *     y[i][k] = y[i][k - 1]    refused for a counter k, since a load never sees the loop's stores
 *     s += y[i][k];  y[i][l] = s     accepted in two inner loops, since all the loads come first
 */
#ifndef AD_KERNEL_ANALYSE_RACES_H
#define AD_KERNEL_ANALYSE_RACES_H

#include "kernel/body.h"

/* Refuses a body whose items could race, except through duplicate indices of indirect
 * assignments. */
ad_status ad_body_check_races(const ad_body *body, const ad_view *views);

/* Whether the access is affine, and no two items or turns touch the same element through it. */
bool ad_access_is_exclusive(const ad_access *access, const ad_view *view);

/* Whether no two items touch the same element through the access, though the turns of one may. */
bool ad_access_is_items_own(const ad_body *body, const ad_access *access, const ad_view *view);

/* Whether both accesses are to this view, and have indices that name the item in the same way, as
 * y[i][k] and y[i][n[k]] do. Then only one item can touch an element through either. */
bool ad_accesses_stay_with_item(const ad_body *body, const ad_access *a, const ad_access *b,
                                const ad_view *view);

/* Whether the body touches the slot's memory only inside regions, and each item only a part that no
 * other does. */
bool ad_slot_stays_with_items(const ad_body *body, const ad_view *views, uint32_t slot);

/* Whether the store, in a body without races, always assigns every element of its view's buffer. */
bool ad_body_replaces(const ad_body *body, const ad_instr *store, const ad_view *views);

#endif
