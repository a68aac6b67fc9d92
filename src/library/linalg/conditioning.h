/* Applies the equilibration and the condition estimates of base/dense/condition.h to matrices that
 * are views, in host or device memory. Nothing here is recorded. */
#ifndef AD_LIBRARY_LINALG_CONDITIONING_H
#define AD_LIBRARY_LINALG_CONDITIONING_H

#include "base/dense/condition.h"
#include "library/linalg/factors.h"

/* Makes `scales` a column of powers of two, by which the rows of `a` should be multiplied before it
 * is factorised. If the rows need no scaling, `scales` is left alone. */
ad_status ad_find_row_scales(const ad_view *a, ad_view *scales);

/* Estimates the condition of LU or Cholesky factors, whose pivots must be finite and not zero. */
ad_status ad_factors_condition(const ad_factors *factors, ad_condition *condition);

/* A second test for factors whose estimate is AD_SINGULAR. Sets *are to whether iterative
 * refinement with them converges, which shows that their matrix `a` is not singular after all. */
ad_status ad_factors_are_accurate(const ad_factors *factors, const ad_view *a, bool *are);

#endif
