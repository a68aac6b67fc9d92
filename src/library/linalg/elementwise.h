/* Unrecorded elementwise arithmetic on views of equal extents, for the iterative solvers. */
#ifndef AD_LIBRARY_LINALG_ELEMENTWISE_H
#define AD_LIBRARY_LINALG_ELEMENTWISE_H

#include "library/array/measure.h"

/* Overwrites each element of `first` with what `rule` leaves in values[0]. The rule finds that
 * element there, and the element of `second` in values[1]. */
ad_status ad_update_elements(void (*rule)(const ad_measured *, const void *), const void *user,
                             const ad_view *first, const ad_view *second);

/* Sets first = first_factor * first + second_factor * second. The two may be the same view. */
ad_status ad_linear_combination(double first_factor, const ad_view *first, double second_factor,
                                const ad_view *second);

/* Rounds x down to a power of two, by which one can scale without rounding. The result is clamped
 * so that it and its reciprocal are normal numbers. */
double ad_power_of_two_below(double x);

#endif
