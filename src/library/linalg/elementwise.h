#ifndef AD_LIBRARY_LINALG_ELEMENTWISE_H
#define AD_LIBRARY_LINALG_ELEMENTWISE_H

#include "library/array/measure.h"

ad_status ad_update_elements(void (*rule)(const ad_measured *, const void *), const void *user, const ad_view *first, const ad_view *second);

/* first = first_factor * first + second_factor * second, unrecorded. */
ad_status ad_linear_combination(double first_factor, const ad_view *first, double second_factor,
                                const ad_view *second);

/* Rounds down to a power of two that is finite, as is its reciprocal. */
double ad_power_of_two_below(double x);

#endif
