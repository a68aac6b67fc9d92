/* Equilibration and condition estimates, as in base/dense/condition.h, for matrices in any space.
 */
#ifndef AD_LIBRARY_LINALG_CONDITIONING_H
#define AD_LIBRARY_LINALG_CONDITIONING_H

#include "base/dense/condition.h"
#include "library/linalg/factors.h"

/* Makes a column of scales for the rows of the temporary `a`, unless they need none. */
ad_status ad_find_row_scales(const ad_view *a, ad_view *scales);

/* For LU or Cholesky factors whose pivots are finite and not zero. */
ad_status ad_factors_condition(const ad_factors *factors, ad_condition *condition);

/* Whether the factors of `a` show that it is not singular, though their condition is AD_SINGULAR.
 */
ad_status ad_factors_are_accurate(const ad_factors *factors, const ad_view *a, bool *are);

#endif
