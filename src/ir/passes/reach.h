/* Whether a value has an effect on a seeded result, as code that the adjoint pass writes.
 *
 * An adjoint of 0 does not tell: it is 0 on the unused side of a select, and also under cos at 0.
 * So beside each adjoint goes a condition, which is narrowed at each select and widened where two
 * uses meet. The conditions form a tree in which each implies its parent, so that most meetings
 * need no code: one use's condition is an ancestor of the other's. */
#ifndef AD_IR_PASSES_REACH_H
#define AD_IR_PASSES_REACH_H

#include "ir/builder.h"

/* A condition's number. 0 is the root of the tree, which always holds. */
typedef uint32_t ad_reach;

typedef struct ad_reach_node {
    ad_reach parent;
    uint32_t depth;
    uint32_t optional; /* how many of the conditions from the root to here may be dropped */
    ad_ref holds;
} ad_reach_node;

/* Failures go to the builder. */
typedef struct ad_reaches {
    ad_builder *builder;
    AD_VECTOR(ad_reach_node) nodes; /* condition c is item c - 1 */
} ad_reaches;

void ad_reaches_free(ad_reaches *reaches);

/* Holds where `reach` does and `gate` is not 0. An optional gate is dropped where keeping it would
 * take much code, which turns some derivatives of 0 into NaN. */
ad_reach ad_reach_narrow(ad_reaches *reaches, ad_reach reach, ad_ref gate, bool optional);

/* Holds where either does. */
ad_reach ad_reach_join(ad_reaches *reaches, ad_reach a, ad_reach b);

/* A value that is not 0 where the condition holds. */
ad_ref ad_reach_value(const ad_reaches *reaches, ad_reach reach);

#endif
