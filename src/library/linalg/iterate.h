/* Runs the iteration z = step(z) of ad_fixed_point until every entry has converged, whatever its
 * units. */
#ifndef AD_LIBRARY_LINALG_ITERATE_H
#define AD_LIBRARY_LINALG_ITERATE_H

#include "library/array/measure.h"
#include "library/linalg/callback.h"

/* The limit on all steps of an iteration whose largest entries converged within `max_iterations`.
 * The extra steps are for its smaller entries. */
int64_t ad_steps_for_small_entries(int64_t max_iterations);

/* Iterates from the guess, unrecorded. The spec must have its defaults filled in. Writes to
 * `converged` the iterate from which the last step began, and to `last_step` the maximum norms of
 * that step's result and of its change. */
ad_status ad_iterate(const ad_fixed_point_spec *spec, const ad_view *guess,
                     const ad_view *converged, ad_sizes *last_step);

#endif
