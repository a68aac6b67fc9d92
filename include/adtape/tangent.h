/* Forward mode as the work is done, through scalars and views.
 *
 * A view with k tangents holds, for each element, its derivatives in k directions. Loops,
 * array operations and dense linear algebra compute them with the values, with or without a
 * recording. Any other operation refuses them by name, and so does a destination that has no
 * room for them. A scalar has tangents only in a recording.
 *
 * Tangents are recorded like any other work, so a sweep from one gives second derivatives:
 * ad_grad of a loss's tangent is its Hessian times that direction. Forward mode itself does
 * not nest. */
#ifndef ADTAPE_TANGENT_H
#define ADTAPE_TANGENT_H

#include <adtape/real.h>
#include <adtape/status.h>

/* Returns x with these tangents in place of any that it had. k is from 1 to AD_MAX_TANGENTS,
 * and the same for all scalars of a recording. A failure is kept on the tape. */
AD_API_ AD_MUST_USE_ ad_real ad_tangents_attach(ad_real x, const ad_real *tangents, size_t k);

/* The tangents of a value of the open recording; zeros if no direction reaches it. A failure
 * is also kept on the tape, and makes them NaN. If y depends on a tangent that was read before,
 * its directions must all have been attached after that, or it is AD_ERROR_UNSUPPORTED. */
AD_API_ ad_status ad_tangents_read(ad_real y, ad_real *tangents, size_t k);

#endif
