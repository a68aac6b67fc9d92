/* Adopted allocations: memory of another array library, which counts references to it
 * (<adtape/adopt.h>). Those references are its *holders*. A kernel's closure is one, so a count
 * above the usual shows what a kernel may use: see view/state/foreign_kernels.c. */
#ifndef AD_VIEW_ADOPT_H
#define AD_VIEW_ADOPT_H

#include "view/view.h"

/* Returns all of the allocation that contains the address. The caller drops the view, which is all
 * zeros if there is none. */
ad_view ad_adoption_find(const void *address);

/* The number of holders of an adopted buffer, or 0 if its library does not tell. */
int ad_adoption_holders(const ad_buffer *buffer);

/* Makes an adopted buffer's present number of holders the usual one. */
void ad_adoption_accept_holders(const ad_buffer *buffer);

/* Calls `visit` for each exposed allocation that has more holders than usual, until a call
 * fails. */
ad_status ad_adoptions_visit_gained(ad_status (*visit)(ad_view whole, int holders));

#endif
