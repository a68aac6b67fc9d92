/* What a sample's second derivatives must be, found without the library. */
#ifndef TESTS_PROPERTY_CURVATURE_H
#define TESTS_PROPERTY_CURVATURE_H

#include "property/oracle.h"

/* u' H v, for the Hessian H of the sum of the results weighted by the point's seeds. The
 * directions have an entry for each input. It is NaN where differences cannot tell: near a
 * pole, or where a rule's partials vary, since they need be no function's derivatives. */
double oracle_curvature(const sample *s, const point *at, const verdict *first_order,
                        const double *u, const double *v);

#endif
