/* A twin is one array twice on the same tape: as a view, and as scalars. A test does the
 * same work on both, and the scalar tape says what the view's values and slopes must be. */
#ifndef TESTS_LIBRARY_ARRAY_TWIN_H
#define TESTS_LIBRARY_ARRAY_TWIN_H

#include "support/check.h"

typedef struct twin {
    ad_view *view;
    size_t size;
    ad_real *at;     /* the elements now, with the last index contiguous */
    ad_real *inputs; /* the elements when the recording began */
} twin;

/* These begin before the recording, which begin_twins opens. Without values, a twin holds
 * numbers from 0.5 to 1.5 that differ from those of other twins. */
twin new_twin(const double *values, int layout, ad_view_spec spec);
#define TWINS(...) AD_LIST_(twin *, __VA_ARGS__)
ad_tape *begin_twins(twin *const *twins, size_t count);

/* Ends the recording. Compares the values of the first twin, and the slopes for all twins
 * of a weighted sum of those values. The views' type sets the tolerance. */
void check_twins(ad_tape *tape, twin *const *twins, size_t count);

/* The same, for two scalars. */
void check_scalar(ad_tape *tape, ad_real got, ad_real want, twin *const *twins, size_t count);

/* The sum of weights[i] * view[i], made on the host without the operations under test. */
ad_real weighted(ad_view *view, const double *weights);

/* The elements along an axis lie in lines. */
typedef struct lines {
    size_t count, length, step;
} lines;
lines lines_of(const ad_view *view, int axis);
size_t line_element(lines all, size_t line, size_t position);

#endif
