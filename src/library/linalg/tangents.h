/* Dense linear algebra on views with tangents. Each rule is made of the public operations
 * on planes, so it is recorded, and has second derivatives. */
#ifndef AD_LIBRARY_LINALG_TANGENTS_H
#define AD_LIBRARY_LINALG_TANGENTS_H

#include "view/view.h"

#include <adtape/linalg.h>

/* As the public calls, with no NULL among the views and options. */
ad_status ad_matmul_with_tangents(const ad_view *product, const ad_view *a, const ad_view *b,
                                  const ad_matmul_options *options);
ad_status ad_solve_with_tangents(const ad_view *x, const ad_view *a, const ad_view *b,
                                 const ad_solve_options *options);
ad_status ad_cholesky_with_tangents(const ad_view *factor, const ad_view *a,
                                    const ad_cholesky_options *options);
ad_status ad_logdet_with_tangents(ad_real *result, int *sign, const ad_view *a,
                                  const ad_logdet_options *options);

#endif
