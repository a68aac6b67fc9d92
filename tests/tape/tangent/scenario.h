/* A scenario is work from two views and a scalar to a loss. It runs on plain views, which
 * give the gradient, and on views with tangents, which must agree with that. */
#ifndef TESTS_TAPE_TANGENT_SCENARIO_H
#define TESTS_TAPE_TANGENT_SCENARIO_H

#include "support/check.h"

enum {
    SIDE = 4,
    CELLS = SIDE * SIDE
};

/* The views are SIDE by SIDE. a has a dominant, positive diagonal. */
typedef ad_real (*scenario)(ad_view *a, ad_view *b, ad_real s);

/* Checks the tangents against the gradient, and Hessian-vector products against its differences. */
void check_scenario(scenario work, ad_space space);

/* A zeroed view like the model. */
ad_view *like(ad_view *model);

/* A sum over the elements that is not linear in any, and weighs each differently. */
ad_real cubic(ad_view *view);

ad_view *plane_of(ad_view *view, int plane);

#endif
