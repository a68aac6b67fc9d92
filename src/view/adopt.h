/* The index of adopted allocations, and who else holds them; see ad_allocation. */
#ifndef AD_VIEW_ADOPT_H
#define AD_VIEW_ADOPT_H

#include "view/view.h"

/* Holds all of the allocation that has the address. All zeros if there is none. */
ad_view ad_adoption_find(const void *address);

/* Both take an adopted buffer. The second makes its present count the usual one. */
int ad_adoption_holders(const ad_buffer *buffer);
void ad_adoption_accept_holders(const ad_buffer *buffer);

/* Visits the exposed allocations that have more holders than usual, up to the first failure. */
ad_status ad_adoptions_visit_gained(ad_status (*visit)(ad_view whole, int holders));

#endif
