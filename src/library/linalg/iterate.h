/* Running a fixed-point iteration until it has converged, whatever the units of its entries. */
#ifndef AD_LIBRARY_LINALG_ITERATE_H
#define AD_LIBRARY_LINALG_ITERATE_H

#include "library/array/measure.h"
#include "library/linalg/callback.h"

/* The steps that are allowed in all, if the largest entries have settled within `max_iterations`.
 */
int64_t ad_steps_for_small_entries(int64_t max_iterations);

/* Iterates from the guess, unrecorded, with the spec's defaults filled in. Writes the iterate from
 * which the last step began, and the sizes of that step's result and of its moves. */
ad_status ad_iterate(const ad_fixed_point_spec *spec, const ad_view *guess,
                     const ad_view *converged, ad_sizes *last_step);

#endif
