/* Whether a value has an effect on a seeded result, as code that the adjoint pass writes.
 *
 * An adjoint of 0 does not tell: it is 0 on the unused side of a select, and also under cos at 0.
 * So beside each adjoint goes a condition, which is narrowed at each select and widened where two
 * uses meet. The conditions form a tree in which each implies its parent, so that most meetings
 * need no code: one use's condition is an ancestor of the other's. */
#ifndef AD_IR_PASSES_INFLUENCE_H
#define AD_IR_PASSES_INFLUENCE_H

#include "ir/builder.h"

/* A condition's number. 0 is the root of the tree, which always holds. */
typedef uint32_t ad_influence;

typedef struct ad_influence_node {
    ad_influence parent;
    uint32_t depth;
    uint32_t optional; /* how many of the conditions from the root to here may be dropped */
    ad_ref holds;
} ad_influence_node;

/* Failures go to the builder. */
typedef struct ad_influence_tree {
    ad_builder *builder;
    AD_VECTOR(ad_influence_node) nodes; /* condition c is item c - 1 */
} ad_influence_tree;

void ad_influence_tree_free(ad_influence_tree *tree);

/* Holds where `condition` does and `gate` is not 0. An optional gate is dropped where keeping it
 * would take much code, which turns some derivatives of 0 into NaN. */
ad_influence ad_influence_narrow(ad_influence_tree *tree, ad_influence condition, ad_ref gate,
                                 bool optional);

/* Holds where either does. */
ad_influence ad_influence_join(ad_influence_tree *tree, ad_influence a, ad_influence b);

/* A value that is not 0 where the condition holds. */
ad_ref ad_influence_value(const ad_influence_tree *tree, ad_influence condition);

#endif
