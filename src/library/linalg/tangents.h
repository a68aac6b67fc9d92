/* Forward mode for dense linear algebra. A view with tangents has planes: plane 0 holds the values,
 * and plane d the tangents in direction d. Each rule is written with the public operations on
 * single planes, so it is recorded like a user's code, and a sweep gives second derivatives. */
#ifndef AD_LIBRARY_LINALG_TANGENTS_H
#define AD_LIBRARY_LINALG_TANGENTS_H

#include "view/view.h"

#include <adtape/linalg.h>

/* Each does as the public call of its name, for views of which at least one has tangents. The views
 * and the options must not be NULL. */
ad_status ad_matmul_with_tangents(const ad_view *product, const ad_view *a, const ad_view *b,
                                  const ad_matmul_options *options);
ad_status ad_solve_with_tangents(const ad_view *x, const ad_view *a, const ad_view *b,
                                 const ad_solve_options *options);
ad_status ad_cholesky_with_tangents(const ad_view *factor, const ad_view *a,
                                    const ad_cholesky_options *options);
ad_status ad_logdet_with_tangents(ad_real *result, int *sign, const ad_view *a,
                                  const ad_logdet_options *options);

#endif
