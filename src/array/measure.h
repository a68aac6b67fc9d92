/* The sizes by which residuals and adjoints are judged. Nothing is recorded. */
#ifndef AD_ARRAY_MEASURE_H
#define AD_ARRAY_MEASURE_H

#include "view/view.h"

/* The largest magnitudes in a and in a - b, with NaN counted as infinite. */
typedef struct ad_sizes {
    double of_a, of_difference;
} ad_sizes;
ad_status ad_measure(const ad_view *a, const ad_view *b, ad_sizes *sizes);

/* For pullbacks: the same in the adjoint behind a view. */
ad_status ad_measure_adjoint(const ad_view *view, double *largest);

#endif
