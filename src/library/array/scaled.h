/* *Scaled reductions*, which avoid overflow by finding the largest element first: the Euclidean
 * norm and logsumexp. For logsumexp, say:
 *
 *     loop 1     largest = max x[i]
 *     loop 2     total = sum exp(x[i] - largest)
 *     result     largest + log(total)
 *
 * A rule gives the formulas, and this file's functions run the loops and record the node. The
 * rules are in norms.c, and follow the conventions of the scalar forms in ops/fused.c. */
#ifndef AD_LIBRARY_ARRAY_SCALED_H
#define AD_LIBRARY_ARRAY_SCALED_H

#include "library/array/blocks.h"

enum {
    AD_SCALED_TOTALS = 4 /* the most sums that a rule can ask of the second loop */
};

/* What the two loops have found out about the elements that go into one result. */
typedef struct ad_scaled_sums {
    ad_real largest; /* -inf if there are no elements */
    ad_real totals[AD_SCALED_TOTALS];
} ad_scaled_sums;

/* The formulas of one reduction. They are traced as parts of the bodies of parallel loops. */
typedef struct ad_scaled_rule {
    ad_combine larger; /* the step of the first loop; also applied to its own results */
    size_t totals;     /* how many sums the second loop forms */
    bool has_cone;     /* where the result is 0 its curvature is infinite, as a norm's is */
    /* Gives an element's term of each sum. */
    void (*terms)(ad_real x, ad_real largest, ad_real *terms);
    /* Gives the result. */
    ad_real (*value)(const ad_scaled_sums *sums);
    /* Gives the partial derivative of the result with respect to the element x. */
    ad_real (*slope)(ad_real x, const ad_scaled_sums *sums);
    /* The rule for views with tangents. Its loops are recorded and differentiated like any others,
     * so it needs no `slope`, but its `terms` and `value` must have the right derivatives. */
    const struct ad_scaled_rule *recorded;
} ad_scaled_rule;

/* Reduces all of x to a scalar. The caller makes a failure the recording's error. */
ad_status ad_scaled_total(const char *caller, const ad_scaled_rule *rule, ad_real *result,
                          ad_view *x);

/* Reduces x along one axis into the destination. The caller makes a failure the recording's
 * error. */
ad_status ad_scaled_along(const char *caller, const ad_scaled_rule *rule, ad_view *destination,
                          ad_view *x, int axis);

#endif
