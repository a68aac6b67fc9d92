/* Adopted allocations. Another array library, such as Kokkos, may hand one of its allocations to
 * ad_view_adopt (<adtape/adopt.h>). All views of that *adopted* memory then share one buffer and
 * one adjoint. The other library counts its own references to the allocation, which are called
 * *holders* here. The closure of one of its kernels is a holder, so a count above the usual one
 * shows which allocations that kernel may use: see view/state/foreign_kernels.c. */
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

/* Calls `visit` for each allocation that is exposed (view.h) and has more holders than usual, until
 * a call fails. */
ad_status ad_adoptions_visit_gained(ad_status (*visit)(ad_view whole, int holders));

#endif
