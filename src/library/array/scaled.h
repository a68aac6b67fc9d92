/* Reductions that avoid overflow by finding the largest element first. Each is a set
 * of formulas on ad_real, with the conventions of its scalar form in ops/fused.c. */
#ifndef AD_LIBRARY_ARRAY_SCALED_H
#define AD_LIBRARY_ARRAY_SCALED_H

#include "library/array/blocks.h"

enum {
    AD_SCALED_TOTALS = 4
};

/* What is known of the elements that go into one result. */
typedef struct ad_scaled_sums {
    ad_real largest; /* -inf if there are none */
    ad_real totals[AD_SCALED_TOTALS];
} ad_scaled_sums;

typedef struct ad_scaled_rule {
    ad_combine larger; /* finds the largest; it is also applied to its own results */
    size_t totals;
    bool is_root; /* its curvature is infinite where its value is 0 */
    void (*terms)(ad_real x, ad_real largest, ad_real *terms);
    ad_real (*value)(const ad_scaled_sums *sums);
    ad_real (*slope)(ad_real x, const ad_scaled_sums *sums);
    const struct ad_scaled_rule *recorded; /* the one to use for views with tangents */
} ad_scaled_rule;

/* Each is one node; but for views with tangents its loops are recorded, so `terms` and `value`
 * of the `recorded` rule must have the right derivatives. The caller keeps a failure on the tape.
 */
ad_status ad_scaled_total(const char *caller, const ad_scaled_rule *rule, ad_real *result,
                          ad_view *x);
ad_status ad_scaled_along(const char *caller, const ad_scaled_rule *rule, ad_view *destination,
                          ad_view *x, int axis);

#endif
